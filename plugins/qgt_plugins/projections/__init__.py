"""Projections: the queries, keys, values and output."""
