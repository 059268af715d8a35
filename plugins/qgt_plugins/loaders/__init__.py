"""Loaders: tensors into circuits."""
