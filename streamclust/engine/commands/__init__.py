"""The commands that look at a job or a source without running it."""
