"""Settings, run records, claims and the command line. Nothing here is public but the command."""

__all__: list[str] = []
