"""Choosing the clusters, and how many, on a sample."""
