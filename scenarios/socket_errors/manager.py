"""multiprocessing puts its sockets in $TMPDIR."""

from multiprocessing.connection import Listener

with Listener(family="AF_UNIX"):
    print("listening")
