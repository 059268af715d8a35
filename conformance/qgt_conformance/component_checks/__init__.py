"""The checks of a component: each function `check_NAME(subject)` of each module here."""
