"""Eigenpairs, linear solves, and the axes that are made from them."""
