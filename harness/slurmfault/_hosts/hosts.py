"""The agents of one cluster."""

from collections.abc import Callable, Iterable

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._hosts.host import Connection, Host
from slurmfault._protocol.requests import DropCaches
from slurmfault._protocol.wire import Message, ReplyT, Request
from slurmfault._site.description import CONTROLLER, Description


class Hosts:
    def __init__(self, description: Description) -> None:
        self.names = tuple(host.name for host in description.hosts)
        self.nodes = description.nodes
        self.on_event: Callable[[Host, Message], None] = lambda host, message: None
        self._hosts: dict[str, Host] = {}

    def __getitem__(self, name: str) -> Host:
        require_one_of("host", name, self.names)
        return self._hosts[name]

    @property
    def controller(self) -> Host:
        return self._hosts[CONTROLLER]

    def connect(self, name: str, connection: Connection) -> Host:
        self._hosts[name] = Host(name, connection, lambda *event: self.on_event(*event))
        return self._hosts[name]

    def disconnect(self) -> None:
        for host in list(self._hosts.values()):
            host.disconnect()

    def call(self, names: Iterable[str], request: Request[ReplyT]) -> dict[str, ReplyT]:
        """Make one request of several hosts at once."""
        asked = [self[name].ask(request) for name in names]
        return {pending.host: pending.result() for pending in asked}

    def require_node(self, name: str) -> None:
        if name not in self.nodes:
            raise UsageError(f"{name!r} is no compute node. This site has {', '.join(self.nodes)}.")

    def time(self) -> int:
        """By the cluster's clock, which may have been moved."""
        return int(self.controller.run(["date", "+%s"]).stdout)

    def see_stored_files(self) -> None:
        """Have every host take note of changes that were made behind the shared filesystem."""
        self.controller.call(DropCaches(recount=True))
        self.call(self.names[1:], DropCaches())
