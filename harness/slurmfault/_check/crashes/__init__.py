"""Crash a job in each distinct state that one of its saves can leave."""
