"""Find out by experiment whether a job kept its work."""
