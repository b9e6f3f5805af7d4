"""ZipHiC's model on arrays: a zero-inflated mixture of regressions with a Potts prior."""
