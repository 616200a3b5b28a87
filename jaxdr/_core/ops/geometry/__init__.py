"""Distances, kernels, and the spatial index."""
