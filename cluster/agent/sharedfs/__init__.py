"""One host's mount of the cluster's shared filesystem, which behaves like NFSv3.

docs/shared-filesystem.md describes the behaviour, the modules and the control protocol.
"""
