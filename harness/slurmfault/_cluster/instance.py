"""A cluster's life: its start, its reset for each test, and its end.

`Cluster` is its public face. The plugin, the command line and the trial engine hold one of these.
"""

import contextlib
import logging
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from slurmfault._base.errors import HostError, SlurmfaultError, UsageError
from slurmfault._cluster import boot, capabilities, packing, reset
from slurmfault._cluster.access import Access
from slurmfault._hosts import engine, images
from slurmfault._hosts.containers import Containers
from slurmfault._hosts.host import AgentError
from slurmfault._protocol.paths import USER
from slurmfault._protocol.requests import DropCaches, Stay, Unpack, WakeSuspended
from slurmfault._site import releases
from slurmfault._site.description import describe
from slurmfault._site.site import Site, confines_cores
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline

_log = logging.getLogger(__name__)


class _Running(NamedTuple):
    containers: Containers
    access: Access
    timeline: Timeline


class Instance:
    def __init__(self, site: Site, slurm: str, volumes: Mapping[str, str] | None = None) -> None:
        """`volumes` are mounted read-only on every host, each at its path."""
        self.site = site
        self._volumes = volumes or {}
        self.slurm = images.slurm_of(site, slurm)
        self.uploads_from = Path()
        """Where the relative paths of `Cluster.upload` start."""
        self._running: _Running | None = None

    @property
    def name(self) -> str:
        return self._require_running().containers.name

    @property
    def access(self) -> Access:
        return self._require_running().access

    @property
    def timeline(self) -> Timeline:
        """That of the current test."""
        return self._require_running().timeline

    @property
    def session(self) -> Session:
        return self.timeline.session

    def start(self, *, detached: bool = False) -> None:
        """Return once every node is idle. Only a `detached` cluster can be left running."""
        if self._running:
            raise UsageError("This cluster is running already.")
        client = engine.connect()
        if confines_cores(self.site) and (why := capabilities.WHY_MISSING["cores"](self.slurm)):
            raise HostError(
                f"This site has ConstrainCores. {why}\n"
                '  @pytest.mark.slurmfault_needs("cores") skips a test on such a host.'
            )
        description = describe(
            self.site, releases.get(self.slurm), capabilities.cgroup_version(client)
        )
        containers = Containers(client, description)
        try:
            boot.start(client, containers, description, detached, self._volumes)
            access = Access(description, containers.hosts)
            timeline = Timeline(Session(description, containers.hosts))
            self._running = _Running(containers, access, timeline)
        except BaseException:
            containers.remove()
            raise

    def unpack(self, directory: str, archive: Iterable[bytes]) -> None:
        """Unpack a tar archive on the shared filesystem, where every host sees it at once."""
        hosts, key, sent = self.session.hosts, secrets.token_hex(4), None
        try:
            for piece in packing.joined(archive):  # each is made while the last is unpacked
                if sent:
                    sent.result()
                sent = hosts.controller.ask(Unpack(directory, piece, USER, key, is_last=False))
            if sent:
                sent.result()
            hosts.controller.call(Unpack(directory, b"", USER, key))
        except AgentError as error:
            raise UsageError(f"Cannot write to {directory}. {error}") from None
        hosts.call(hosts.names, DropCaches())

    def reset(self) -> bool:
        """Make ready for another test. If that is impossible, stop, and return False."""
        containers, access, timeline = self._require_running()
        try:
            if fresh := reset.next_session(timeline):
                self._running = _Running(containers, access, Timeline(fresh))
                return True
            cause = timeline.session.spoilt_by or "the site's hooks"
            _log.debug("replacing the cluster, because of %s", cause)
        except SlurmfaultError as error:
            _log.warning("replacing the cluster, because its reset failed: %s", error)
        self.stop()
        return False

    def stay(self) -> None:
        """Let a detached cluster outlive this process, which goes on serving it meanwhile."""
        self.session.hosts.call(self.session.hosts.names, Stay())

    def await_removal(self) -> None:
        """Return once another process has removed the cluster."""
        self.session.hosts.controller.is_gone.wait()

    def leave_running(self) -> str:
        """Leave a detached cluster as it is, and return its name."""
        self.stay()
        containers = self._let_go()
        containers.hosts.disconnect()
        return containers.name

    def stop(self, *, keep_output: bool = False) -> None:
        """Remove the cluster. With `keep_output`, its jobs can still be read afterwards."""
        containers = self._require_running().containers
        try:
            self._let_go(keep_output)
            with contextlib.suppress(SlurmfaultError):  # a host may be gone already
                containers.hosts.call(containers.hosts.nodes, WakeSuspended())
        finally:
            containers.remove()

    def _let_go(self, keep_output: bool = False) -> Containers:
        containers, access, timeline = self._require_running()
        self._running = None
        access.close()
        timeline.close(keep_output=keep_output)
        return containers

    def _require_running(self) -> _Running:
        if (running := self._running) is None:
            raise UsageError("The cluster is not running. Use it inside `with Cluster() as c:`.")
        return running
