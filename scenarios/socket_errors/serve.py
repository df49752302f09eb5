"""Listen as the first rank of a long training run does: serve.py PORT."""

import socket
import sys

with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    print("listening", flush=True)
    server.accept()
