"""The Cluster facade: its start, its use, its reset between tests and its evidence."""
