"""Run one task on one block, which Parsl is to replace if it ends."""

import socket

import parsl
from parsl.config import Config
from parsl.executors import HighThroughputExecutor
from parsl.providers import SlurmProvider


class EagerProvider(SlurmProvider):
    status_polling_interval = 1  # in place of 60 seconds


@parsl.python_app
def square(number):
    return number**2


executor = HighThroughputExecutor(
    address=socket.gethostbyname(socket.gethostname()),
    # A block can miss the event of its own connection. It then gives up, and is replaced too.
    address_probe_timeout=5,
    max_workers_per_node=1,
    block_error_handler=False,  # by default, Parsl gives up if its only block so far has failed
    provider=EagerProvider(max_blocks=1, walltime="00:10:00", worker_init="echo block starting"),
)
with parsl.load(Config(executors=[executor], strategy_period=1)):
    print("result", square(7).result(), flush=True)
