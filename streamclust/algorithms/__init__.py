"""Clustering algorithms: arrays in, arrays out, no SQL."""
