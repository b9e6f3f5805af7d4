"""hicEvaluateEnhancement (start at `run`) and hicCompareCalls (in `compare`)."""
