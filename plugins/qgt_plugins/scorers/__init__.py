"""Scorers: each query against each key."""
