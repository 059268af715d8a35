"""Feed-forward steps."""
