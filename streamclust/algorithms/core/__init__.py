"""What all algorithms share: the cursor, cluster features, samples and vector operations."""
