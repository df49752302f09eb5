"""Check a job of days on its first minutes."""
