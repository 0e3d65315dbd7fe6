"""Scoring rows against a model that has left its database."""
