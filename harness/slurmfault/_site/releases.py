"""The Slurm releases that a cluster can run, and every difference between them that matters."""

import os
from dataclasses import dataclass, replace

from slurmfault._base.errors import UsageError
from slurmfault._base.validate import require_one_of
from slurmfault._site import defaults


@dataclass(frozen=True, kw_only=True)
class Release:
    """The defaults describe the newest Slurm, so a new release needs only a name and a suite."""

    name: str
    suite: str
    """The Debian suite that packages it."""
    snapshot: str = ""
    """For a suite that will move on to another Slurm: a time when Debian's mirrors had this one."""
    debian_tag: str = ""
    """For such a suite: a tag of the official image from before that time, without `-slim`."""
    has_moved_on: bool = False
    """Whether only that snapshot has it. The suite's newer libraries would not fit its packages."""
    pmix_packages: tuple[str, ...] = ()
    """What its PMIx plugin needs, and its Debian packages do not depend on."""
    supports_cgroup_v2: bool = True
    cgroup_v2_settings: tuple[str, ...] = ()
    """Lines that cgroup.conf needs on such a host."""
    settings: tuple[str, ...] = ()
    """Lines that slurm.conf needs."""
    preempt_signal: str = "PreemptParameters=send_user_signal"
    """The line that makes preemption send the job's own --signal."""
    rest_packages: tuple[str, ...] = ("slurmrestd", "slurm-wlm-jwt-plugin")
    rest_without_accounting: tuple[str, ...] = ("-s", "openapi/slurmctld")
    """The options that keep slurmrestd from needing slurmdbd."""

    @property
    def base(self) -> str:
        """The Debian below it. Two releases may come from one suite, at different times."""
        return self.debian_tag if self.has_moved_on else self.suite

    def uses_cgroups(self, cgroup: int) -> bool:
        """Whether it can confine jobs with that cgroup version. 0 stands for none."""
        return cgroup == 1 or (cgroup == 2 and self.supports_cgroup_v2)


# Before 25.05 the login shell of `--export=LIST` gets 2 s, which is too few on a busy host.
_PATIENT_LOGIN = ("GetEnvTimeout=120",)
_OLD_PREEMPT_SIGNAL = "SlurmctldParameters=preempt_send_user_signal"

RELEASES = {
    release.name: release
    for release in (
        Release(
            name="20.11",
            suite="bullseye",
            pmix_packages=("libpmix-dev",),
            supports_cgroup_v2=False,
            rest_packages=("slurmrestd",),
            rest_without_accounting=("-s", "openapi/v0.0.36"),
            settings=_PATIENT_LOGIN,
            preempt_signal=_OLD_PREEMPT_SIGNAL,
        ),
        Release(
            name="22.05",
            suite="bookworm",
            pmix_packages=("libpmix-dev",),
            rest_without_accounting=("-s", "openapi/v0.0.38"),
            settings=_PATIENT_LOGIN,
            preempt_signal=_OLD_PREEMPT_SIGNAL,
        ),
        Release(
            name="23.11",
            suite="trixie",
            snapshot="20240702T000000Z",
            debian_tag="trixie-20240701",
            has_moved_on=True,
            pmix_packages=("libpmix-dev",),
            settings=_PATIENT_LOGIN,
        ),
        Release(name="24.11", suite="trixie", settings=_PATIENT_LOGIN),
        Release(
            name="25.11",
            suite="forky",
            snapshot="20260422T000000Z",
            debian_tag="forky-20260421",
            has_moved_on=True,
        ),
        Release(
            name="26.05",
            suite="forky",
            snapshot="20261031T000000Z",
            debian_tag="forky-20261005",
            # The agent finds a job by the name of its cgroup.
            cgroup_v2_settings=("CgroupJobIdPaths=yes",),
        ),
    )
}
DEFAULT = "24.11"

# Releases that only a base image can bring, and that differ from the one before them.
_UNPACKAGED = (
    Release(
        name="23.02",
        suite="",
        settings=_PATIENT_LOGIN,
        rest_without_accounting=("-s", "openapi/v0.0.39"),
    ),
    Release(name="25.05", suite=""),
)


def get(name: str) -> Release:
    """Any release from 20.11 on. One that is not listed is like the last one listed before it."""
    earlier = [each for each in (*RELEASES.values(), *_UNPACKAGED) if each.name <= name]
    if not earlier:
        raise UsageError(f"Slurm {name} is too old: slurmfault needs {min(RELEASES)} or later.")
    return replace(max(earlier, key=lambda each: each.name), name=name)


def choose(asked: str | None) -> str:
    """The name of the release to use: the one asked for, the environment's, or the project's."""
    of_environment = os.environ.get("SLURMFAULT_SLURM", "").partition(",")[0].strip()
    name = asked or of_environment or [*defaults.slurm(), DEFAULT][0]
    require_one_of("Slurm version", name, RELEASES)
    return name
