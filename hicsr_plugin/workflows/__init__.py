"""Whole jobs from file to file, which join `maps` to `enhance` and `call`."""
