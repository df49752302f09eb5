"""Evidence, laid out for people."""
