"""A results server for the login host. It keeps what is PUT to it in received.json."""

import os
import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_PUT(self):
        Path("received.json").write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(204)
        self.end_headers()


server = HTTPServer((socket.gethostname(), 8000), Handler)
if os.fork() == 0:  # the command returns once the port is open
    server.serve_forever()
