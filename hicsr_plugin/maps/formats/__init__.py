"""The formats that maps are stored in, each behind the one interface `Store`."""
