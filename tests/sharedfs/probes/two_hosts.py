"""Observe what one host sees while another works on the same files, and print it as JSON.

Run as two tasks of one `srun`: the second does what the first asks over TCP. Each observation has
a process and a directory of its own, so that they all wait out the caches together.
"""

import json
import multiprocessing
import os
import socketserver
import sys
import time
import traceback
from multiprocessing.connection import Client, Connection

from observations import OBSERVATIONS

PORT = 7411


class Obey(socketserver.BaseRequestHandler):
    def handle(self):
        connection = Connection(os.dup(self.request.fileno()))
        while (request := connection.recv()) is not None:
            function, arguments = request
            try:
                connection.send((function(*arguments), None))
            except Exception as failure:
                connection.send((None, failure))


class OtherHost(socketserver.ForkingTCPServer):
    allow_reuse_address = True
    request_queue_size = max_children = len(OBSERVATIONS)


def serve():
    with OtherHost(("", PORT), Obey) as server:
        for _ in OBSERVATIONS:
            server.handle_request()


def connect(host):
    deadline = time.monotonic() + 30
    while True:
        try:
            return Client((host, PORT))
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def observe(host, name):
    def other(function, *arguments):
        connection.send((function, arguments))
        result, failure = connection.recv()
        if failure:
            raise failure
        return result

    with connect(host) as connection:
        try:
            os.mkdir(name)
            other(os.chdir, name)
            os.chdir(name)
            return OBSERVATIONS[name](other)
        except Exception:
            return traceback.format_exc()
        finally:
            connection.send(None)


if __name__ == "__main__":
    if os.environ["SLURM_PROCID"] == "1":
        serve()
    else:
        with multiprocessing.get_context("fork").Pool(12, maxtasksperchild=1) as pool:
            results = pool.starmap(observe, [(sys.argv[1], name) for name in OBSERVATIONS], 1)
        print(json.dumps(dict(zip(OBSERVATIONS, results))))
