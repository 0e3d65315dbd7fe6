"""Clusters as people read them: distinctive values, labels, and the HTML page."""
