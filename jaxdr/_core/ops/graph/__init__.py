"""The graph of a data set: its connected components, its paths and its Laplacian."""
