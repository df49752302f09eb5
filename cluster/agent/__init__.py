"""The program that runs in every container. Standard library only, Python 3.9 and later."""
