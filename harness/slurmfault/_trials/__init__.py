"""The trial engine: copy a folder, fit a site to it, run it on a fresh cluster, record the run."""
