"""Listen on a socket in $TMPDIR, as Ray and multiprocessing do."""

import socket
import tempfile

with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
    server.bind(f"{folder}/workers.socket")
    print("listening")
