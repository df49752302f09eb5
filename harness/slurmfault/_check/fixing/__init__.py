"""`check --fix`: edits of a batch script, and the trials that prove them."""
