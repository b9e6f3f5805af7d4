"""hicSimulate: maps whose rates, loops and domains are known. Start at `run`."""
