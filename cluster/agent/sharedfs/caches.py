"""What the kernel may cache, and making it forget."""

from __future__ import annotations

import stat
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from . import wire
from .holds import Holds
from .inodes import Inodes, Node
from .stale import StaleViews


class Caches:
    def __init__(
        self, channel: wire.Channel, inodes: Inodes, holds: Holds, stale: StaleViews
    ) -> None:
        self._stale = stale
        self._channel = channel
        self._inodes = inodes
        self._holds = holds
        # Forgetting pages or names waits for calls in progress, which may be held for long.
        self._background = ThreadPoolExecutor(max_workers=64)

    def entry(self, node: Node) -> bytes:
        seconds = 0 if self._is_watched(node) else Node.cache_seconds
        return wire.entry_out(
            node.id, node.inode, node.size, node.attributes, Node.cache_seconds, seconds
        )

    def attributes(self, node: Node) -> bytes:
        seconds = 0 if self._is_watched(node) else node.expires - time.monotonic()
        return wire.attr_out(node.inode, node.size, node.attributes, max(0, seconds))

    def revalidate(self, node: Node) -> None:
        """Fetch the attributes now, as NFS does on open, or fail with ESTALE."""
        before = (node.size, node.attributes)
        if self._stale.keeps(node, node.expires):
            node.expires = 0  # if it has gone, the kernel looks its name up again
        node.remember(self._inodes.status(node))
        if before != (node.size, node.attributes) or self._is_watched(node):
            self._channel.forget_attributes(node.id)

    def expose_to_watches(self) -> None:
        """Make the next stat or read of each watched file reach the daemon."""
        if self._holds.watches.past_caches or self._stale.is_set:
            for node in self._recent():
                if self._is_watched(node):
                    self._channel.forget_attributes(node.id)

    def drop_pages(self, node: Node, then: Callable[[], None] = lambda: None) -> Future[None]:
        """Forget a file's contents and attributes in the background, where `then` runs too."""

        def drop() -> None:
            try:
                self._channel.forget_pages(node.id)
            finally:
                then()

        node.expire()
        return self._background.submit(drop)

    def drop_name(self, directory: Node, name: bytes) -> None:
        self._background.submit(self._drop_names, directory.id, [name])

    def drop_all(self) -> list[Future[None]]:
        """Forget everything. It has taken effect once the returned work is done."""
        work = []
        outdated = defaultdict(list)
        for node in self._recent():
            if node.kind != stat.S_IFDIR and self._stale.keeps(node, node.expires):
                continue
            missing = (node.missing or {}).items()
            node.expire()
            node.missing = {name: t for name, t in missing if self._stale.keeps((node, name), t)}
            self._channel.forget_attributes(node.id)
            # Dropping a name that is still right would break getcwd in the processes below it.
            for place in node.places:
                if not self._inodes.is_at(node, place):
                    outdated[place[0].id].append(place[1])
            if node.handles:  # the pages of any other file go when it is next opened
                work.append(self.drop_pages(node))
        work += [self._background.submit(self._drop_names, *each) for each in outdated.items()]
        return work

    def _is_watched(self, node: Node) -> bool:
        """Tell whether each stat must reach the daemon: for a watch, or to count a stale answer."""
        return self._holds.bypasses_cache(node) or self._stale.keeps(node, node.expires)

    def _drop_names(self, directory: int, names: list[bytes]) -> None:
        for name in names:
            self._channel.forget_name(directory, name)

    def _recent(self) -> list[Node]:
        """Return the nodes of which the kernel may have something cached."""
        # The kernel starts its count a little later than the daemon does.
        horizon = time.monotonic() - max(1, Node.cache_seconds)
        return [
            node
            for node in self._inodes.by_id.values()
            if node.expires > horizon or node.handles or node.kind == stat.S_IFDIR
        ]
