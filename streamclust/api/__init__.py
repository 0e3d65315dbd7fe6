"""The commands as functions. They print nothing, and raise only `StreamclustError`."""
