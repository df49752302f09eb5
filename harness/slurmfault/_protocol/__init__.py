"""What the harness and the agent say to each other. The image has a copy of this package, so it
needs only the standard library of Python 3.9."""
