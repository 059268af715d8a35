"""Mixers: whole token-mixing sub-layers."""
