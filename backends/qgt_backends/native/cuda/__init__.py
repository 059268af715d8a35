"""The `cuda` engine: a fused GPU kernel that interprets the native backend's plans."""
