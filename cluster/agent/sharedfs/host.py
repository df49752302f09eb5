"""The state that the operations share."""

from __future__ import annotations

import itertools
import threading

from . import wire
from .caches import Caches
from .capacity import Capacity
from .holds import Emit, Holds
from .inodes import Inodes, Node
from .records import Record
from .stale import StaleViews
from .timers import Timers
from .writeback import WriteBack


class Handle:
    """An open file."""

    __slots__ = ("dead", "direct", "node", "number", "record", "writing", "written")

    def __init__(self, number: int, node: Node, writing: bool, direct: bool) -> None:
        self.number = number
        self.node = node
        self.writing = writing
        self.direct = direct  # not through the kernel's page cache
        self.written = False  # since its last close
        self.dead = False  # opened before a crash: nothing it does may reach another host
        self.record: Record | None = None  # where its writes are copied, if the file is a log


class Host:
    """One host's view of the filesystem. Whoever uses any of it holds `lock`."""

    def __init__(
        self, channel: wire.Channel, inodes: Inodes, capacity: Capacity, emit: Emit
    ) -> None:
        self.lock = threading.Lock()
        self.channel = channel
        self.inodes = inodes
        self.capacity = capacity
        self.timers = Timers(self.lock)
        self.holds = Holds(channel, inodes, self.timers, emit)
        self.stale = StaleViews(inodes)
        self.caches = Caches(channel, inodes, self.holds, self.stale)
        self.writeback = WriteBack(capacity, self.timers)
        self.handles: dict[int, Handle] = {}
        self.handle_numbers = itertools.count(1)
        self.is_lost = False
        self.refused = 0  # requests, while it was lost
