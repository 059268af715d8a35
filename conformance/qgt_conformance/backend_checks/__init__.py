"""The checks of a backend: each function `check_NAME(subject)` of each module here."""
