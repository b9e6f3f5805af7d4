"""Contact maps: open, read as bands, model, simulate and write."""
