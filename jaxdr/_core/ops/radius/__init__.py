"""Passes over the pairs of rows within a radius: count them, connect them, and find the nearest."""
