"""Trials of a user's own job script: fit a site to it, run it clean, then under each fault."""
