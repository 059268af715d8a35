"""How long work tells its caller where it stands."""


class Monitor:
    """Hears progress and ignores it. A subclass shows it."""

    def note(self, message: str) -> None:
        """Hear a line that is worth keeping."""

    def progress(self, label: str, done: int, total: int) -> None:
        """Hear how far the current stretch of work has come."""


SILENT = Monitor()
