"""Selectors: which keys a query keeps."""
