"""Before a command works: which job it means, with which options, and whether it can run."""
