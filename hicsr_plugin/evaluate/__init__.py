"""Figures of merit, computed on bands and on lists of loops."""
