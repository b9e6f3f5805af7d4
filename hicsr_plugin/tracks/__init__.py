"""Read users' lists and tracks, and lay them on a map's bins."""
