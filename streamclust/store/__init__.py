"""streamclust's own tables: jobs, runs, leases, blobs and results."""
