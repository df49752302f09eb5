"""One pytest process's cluster, lent to one test at a time."""

import contextlib
import dataclasses
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from slurmfault import _software
from slurmfault._base import progress
from slurmfault._base.errors import HostError, SlurmfaultError, UsageError, exit_status
from slurmfault._base.validate import require_one_of
from slurmfault._cluster import capabilities, evidence
from slurmfault._cluster.cluster import Cluster, cluster_of
from slurmfault._cluster.instance import Instance
from slurmfault._hosts import engine, images
from slurmfault._plugin import INCIDENTS
from slurmfault._protocol.requests import NameOwner
from slurmfault._report import terminal
from slurmfault._site import defaults, releases
from slurmfault._site.site import Site, environments, with_fields
from slurmfault._timeline.timeline import Timeline

#: On a test that has borrowed the cluster.
TIMELINE = pytest.StashKey[Timeline]()


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._keep: bool = config.getoption("slurmfault_keep")
        self._cluster: Instance | None = None
        self._is_used = False
        self._borrower: pytest.Item | None = None
        self._obstacles: dict[str, SlurmfaultError | None] = {}
        asked = config.getoption("slurmfault_slurm") or os.environ.get("SLURMFAULT_SLURM", "")
        artifacts = config.getoption("slurmfault_artifacts")
        self._artifacts = config.invocation_params.dir / artifacts if artifacts else None
        try:
            asked = asked or ",".join(defaults.slurm())
            self._default_site = defaults.site()
            self.versions = list({releases.choose(v.strip()): 0 for v in asked.split(",")})
            if self._artifacts:
                self._artifacts.mkdir(parents=True, exist_ok=True)
        except UsageError as error:
            raise pytest.UsageError(f"slurmfault: {error}") from None
        except OSError as error:
            raise pytest.UsageError(f"--slurmfault-artifacts: {error}") from None

    def site_of(self, item: pytest.Item) -> Site | None:
        """None for a bad mark, which fails only its own test."""
        with contextlib.suppress(UsageError):
            return _site_of(item, self._default_site)
        return None

    def prepare(self, items: list[pytest.Item], *, is_whole_run: bool) -> None:
        """Build before the first test, so that a host that cannot says so once."""
        for version in self.versions:
            obstacle = self._obstacle(version)
            must_stop = is_whole_run or obstacle is None
            obstacle = self._obstacles[version] = obstacle or self._install(items, version)
            # xdist takes a worker's exit for a crash, so there each test fails in its set-up.
            if obstacle and must_stop and not hasattr(self._config, "workerinput"):
                pytest.exit(f"slurmfault: {obstacle}", exit_status(obstacle))

    def _install(self, items: list[pytest.Item], version: str) -> SlurmfaultError | None:
        sites = {}
        for item in items:
            if not _is_plainly_skipped(item):
                with contextlib.suppress(UsageError):  # a bad mark fails only its own test
                    if not _why_unfit(item, version):
                        site = _site_of(item, self._default_site)
                        sites[environments(site), site.base_image, site.apt] = site
        try:
            with self._uncaptured():
                for site in sites.values():
                    image = images.ensure(engine.connect(), images.of_site(site, version))
                    _software.install(engine.connect(), image, site)
        except SlurmfaultError as error:
            return error
        return None

    def _obstacle(self, version: str) -> SlurmfaultError | None:
        if version not in self._obstacles:
            try:
                with self._uncaptured():
                    images.ensure(engine.connect(), images.of_site(self._default_site, version))
                self._obstacles[version] = None
            except (HostError, UsageError) as error:
                self._obstacles[version] = error
        return self._obstacles[version]

    @contextlib.contextmanager
    def _uncaptured(self) -> Iterator[None]:
        capture = self._config.pluginmanager.getplugin("capturemanager")
        with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
            yield

    def lend(self, item: pytest.Item, version: str) -> Cluster:
        problem = self._obstacle(version)
        if problem is None:
            try:
                if reason := _why_unfit(item, version):
                    raise pytest.skip.Exception(reason, _use_item_location=True)
                cluster = self._cluster_for(_site_of(item, self._default_site), version)
            except SlurmfaultError as error:
                problem = error
            else:
                cluster.session.hosts.controller.tell(NameOwner(item.nodeid))
                cluster.uploads_from = item.path.parent
                self._borrower, self._is_used = item, True
                item.stash[TIMELINE] = cluster.timeline
                return cluster_of(cluster)
        pytest.fail(f"slurmfault: {problem}", pytrace=False)

    def _cluster_for(self, site: Site, version: str) -> Instance:
        slurm = images.slurm_of(site, version)
        if self._cluster and (self._cluster.site, self._cluster.slurm) != (site, slurm):
            stale, self._cluster = self._cluster, None
            stale.stop()
        self._reset()
        if self._cluster is None:
            cluster = Instance(site, version)
            cluster.start(detached=self._keep)
            self._cluster = cluster
        return self._cluster

    def take_back(self) -> None:
        self._borrower = None
        if self._cluster and not self._keep:  # otherwise it is reset only if another test follows
            try:
                self._cluster.timeline.heal(built_in=False)
            finally:
                self._reset()

    def _reset(self) -> None:
        if self._cluster and self._is_used and not self._cluster.reset():
            self._cluster = None
        self._is_used = False

    def verify(self, item: pytest.Item) -> None:
        """No empty pass: every fault had an effect, and the role's signatures are as it says."""
        __tracebackhide__ = True
        if not self._cluster or item is not self._borrower:
            return
        self._cluster.timeline.verify()
        role = item.get_closest_marker("slurmfault_role")
        if not role or len(role.args) == 1:
            return
        seen = evidence.signatures_printed(self._cluster.session)
        for signature in role.args[1:]:
            wanted = role.args[0] in ("reproduces", "non_fix")
            if (signature in seen) != wanted:
                pytest.fail(
                    f"@scenario.{role.args[0]} needs the signature {signature!r} to be "
                    f"{'in' if wanted else 'absent from'} the output of the test's jobs and "
                    f"commands. They showed: {', '.join(sorted(seen)) or 'no signature'}.",
                    pytrace=False,
                )

    def attach_evidence(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if not self._cluster or item is not self._borrower:
            return
        if incidents := self._cluster.session.journal.incidents:
            report.sections.append((INCIDENTS, "\n".join(incidents)))
        if not (report.failed or self._artifacts):
            return
        try:
            collected = evidence.collect(self._cluster.session)
            if report.failed:
                report.sections.append(("slurmfault jobs", terminal.jobs(collected)))
                report.sections.append(("slurmfault timeline", terminal.timeline(collected)))
            if self._artifacts:
                collected |= {"test": item.nodeid, "outcome": report.outcome}
                collected["role"] = dict(item.user_properties).get("slurmfault_role")
                folder = self._artifacts / _folder_name(item)
                evidence.save(self._cluster.session, collected, folder)
        except (SlurmfaultError, OSError) as error:
            report.sections.append(("slurmfault", f"The evidence could not be kept: {error}"))

    def finish(self) -> None:
        cluster, self._cluster = self._cluster, None
        if cluster and self._keep:
            name = cluster.leave_running()
            with self._uncaptured():
                progress.say(f"kept {name}: `slurmfault shell` enters it, `down` removes it")
        elif cluster:
            cluster.stop()


def _site_of(item: pytest.Item, site: Site) -> Site:
    """Marks add up, from the module's to the function's, on top of `site`."""
    for mark in reversed(list(item.iter_markers("slurmfault_site"))):
        for base in mark.args:
            if not isinstance(base, Site):
                raise UsageError(f"slurmfault_site takes a Site or its fields, not {base!r}.")
            site = base
        fields = dict(mark.kwargs)
        for name in fields:
            require_one_of("Site field", name, (field.name for field in dataclasses.fields(Site)))
        site = with_fields(site, fields)
    return site


def _why_unfit(item: pytest.Item, version: str) -> str | None:
    """Name a capability that the test's marks ask for, and that this host lacks."""
    for mark in item.iter_markers("slurmfault_needs"):
        if mark.kwargs or not mark.args:
            raise UsageError('slurmfault_needs takes names, as in slurmfault_needs("memory").')
        for name in mark.args:
            require_one_of("capability", name, capabilities.WHY_MISSING)
            if why := capabilities.WHY_MISSING[name](version):
                return f"needs {name}: {why}"
    return None


def _is_plainly_skipped(item: pytest.Item) -> bool:
    conditions = (condition for mark in item.iter_markers("skipif") for condition in mark.args)
    return bool(item.get_closest_marker("skip")) or any(each is True for each in conditions)


def _folder_name(item: pytest.Item) -> Path:
    readable = re.sub(r"[^\w.-]+", "-", f"{item.path.stem}-{item.name}", flags=re.ASCII)[:150]
    return Path(f"{readable.rstrip('-')}-{hashlib.sha256(item.nodeid.encode()).hexdigest()[:6]}")
