"""Compare two conditions: which loops and domain boundaries changed."""
