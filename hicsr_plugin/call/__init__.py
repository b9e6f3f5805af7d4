"""Find loops in a band: local background, the mixture model and error control."""
