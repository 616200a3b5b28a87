"""The graph of a data set: its parts, its paths and its Laplacian."""
