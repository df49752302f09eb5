"""A cluster's life: its start, its reset for each test, and its end.

`Cluster` is its public face. The plugin, the command line and the trial engine hold one of these.
"""

import logging
from pathlib import Path

from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._cluster import boot, capabilities
from slurmfault._hosts import engine, images
from slurmfault._hosts.containers import Containers
from slurmfault._hosts.host import AgentError
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import DropCaches, Unpack
from slurmfault._site import releases
from slurmfault._site.description import describe
from slurmfault._site.site import Site
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline

_log = logging.getLogger(__name__)


class Instance:
    def __init__(self, site: Site, slurm: str) -> None:
        self.site = site
        self.slurm = images.slurm_of(site, slurm)
        self.uploads_from = Path()
        """Where the relative paths of `Cluster.upload` start."""
        self._running: tuple[Containers, Timeline] | None = None

    @property
    def name(self) -> str:
        return self._require_running()[0].name

    @property
    def timeline(self) -> Timeline:
        """That of the current test."""
        return self._require_running()[1]

    @property
    def session(self) -> Session:
        return self.timeline.session

    def start(self, *, detached: bool = False) -> None:
        """Return once every node is idle. Only a `detached` cluster can be left running."""
        if self._running:
            raise UsageError("This cluster is running already.")
        client = engine.connect()
        description = describe(
            self.site, releases.get(self.slurm), capabilities.cgroup_version(client)
        )
        containers = Containers(client, description)
        try:
            boot.start(client, containers, description, detached)
            self._running = containers, Timeline(Session(description, containers.hosts))
        except BaseException:
            containers.remove()
            raise

    def unpack(self, directory: str, archive: bytes) -> None:
        """Unpack a tar archive on the shared filesystem, where every host sees it at once."""
        hosts = self.session.hosts
        try:
            hosts.controller.call(Unpack(directory, archive, USER))
        except AgentError as error:
            raise UsageError(f"Cannot write to {directory}. {error}") from None
        hosts.call(hosts.names, DropCaches())

    def reset(self) -> bool:
        """Make ready for another test. If that is impossible, stop, and return False."""
        containers, timeline = self._require_running()
        session = timeline.session
        if not session.needs_rebuild:
            try:
                timeline.heal(built_in=True)
                first_number = boot.reset(session.hosts, session.control)
                timeline.close()
                fresh = Session(session.description, session.hosts, first_number)
                self._running = containers, Timeline(fresh)
                return True
            except SlurmfaultError as error:
                _log.warning("replacing the cluster, because its reset failed: %s", error)
        self.stop()
        return False

    def leave_running(self) -> str:
        """Leave a detached cluster as it is, and return its name."""
        containers = self._let_go()
        containers.detach()
        return containers.name

    def stop(self, *, keep_output: bool = False) -> None:
        """Remove the cluster. With `keep_output`, its jobs can still be read afterwards."""
        containers = self._require_running()[0]
        try:
            self._let_go(keep_output)
        finally:
            containers.remove()

    def _let_go(self, keep_output: bool = False) -> Containers:
        containers, timeline = self._require_running()
        self._running = None
        timeline.close(keep_output=keep_output)
        return containers

    def _require_running(self) -> tuple[Containers, Timeline]:
        if (running := self._running) is None:
            raise UsageError("The cluster is not running. Use it inside `with Cluster() as c:`.")
        return running
