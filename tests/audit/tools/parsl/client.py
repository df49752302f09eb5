import socket
from pathlib import Path

import parsl
from parsl.config import Config
from parsl.executors import HighThroughputExecutor
from parsl.providers import SlurmProvider


class EagerProvider(SlurmProvider):
    status_polling_interval = 2  # in place of 60 seconds


@parsl.python_app
def square(number):
    import time

    time.sleep(4)
    return number**2


executor = HighThroughputExecutor(
    address=socket.gethostbyname(socket.gethostname()),
    max_workers_per_node=1,
    heartbeat_period=3,  # in place of 30 and 120 seconds
    heartbeat_threshold=15,
    provider=EagerProvider(max_blocks=1, walltime="00:10:00"),
)
with parsl.load(Config(executors=[executor], strategy_period=1)):
    Path("out.txt").write_text(f"{square(7).result()}\n")
