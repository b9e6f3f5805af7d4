"""hicZipCall: find loops or enriched contacts, and the biases behind them. Start at `run`."""
