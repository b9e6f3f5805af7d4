"""Pictures of maps and calls."""
