"""Sums of any function of a squared distance, over edges and over all pairs of a map."""
