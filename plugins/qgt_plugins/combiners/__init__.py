"""Combiners: the weighted sum of the values."""
