"""What every job stands on: the band, the expected model, coordinates and units of work."""
