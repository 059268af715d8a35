"""Circuits and arithmetic that several components share."""
