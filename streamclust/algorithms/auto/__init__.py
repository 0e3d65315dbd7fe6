"""The default algorithm: a naive Bayes mixture, chosen on a sample by its evidence."""
