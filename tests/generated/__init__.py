"""Jobs and clients whose truth is known, to measure the verdicts of `check` and `audit`."""
