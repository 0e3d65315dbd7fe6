"""CLOPE and HCLOPE, which raise the same profit by moving rows and by merging clusters."""
