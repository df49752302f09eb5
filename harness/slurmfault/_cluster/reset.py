"""Bring a cluster back to the state of a new one, in the containers that it has."""

from collections.abc import Mapping, Sequence

from slurmfault._base.deadline import Deadline
from slurmfault._base.errors import SlurmfaultError
from slurmfault._cluster import boot
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol.requests import Halt, ResetClock, Scrub, WipeShared
from slurmfault._site import accounting, daemons
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline

# A step that takes longer than this would be slower than a new cluster.
_SECONDS = 5
# These read the real clock, and remember nothing of a test but the database's rows.
_SPARED = (daemons.MUNGED.name, daemons.MARIADBD.name)


def next_session(timeline: Timeline) -> Session | None:
    """End that test, and remove all it has left. None if only a new cluster can be rid of that.

    Raises if the cluster is not then as good as new.
    """
    session = timeline.session
    hosts, description, first = session.hosts, session.description, session.first_number
    if not session.spoilt_by:
        timeline.heal(built_in=True)
    if session.spoilt_by:  # also by a fault that did not heal
        return None
    if not session.is_unsettled:
        # Processes go first: one that lived on could submit another job.
        _require_none(hosts.call(hosts.names, Scrub(Deadline(_SECONDS).seconds)))
    numbers = [record.number for record in session.control.queue()]
    highest = max([session.tracker.highest_number(), *numbers])
    if highest or session.is_unsettled:
        if description.runs_hooks_as_root:
            return None
        first = max(first, highest + 1)
        _restart_slurm(timeline, first)
    else:
        session.control.await_nodes(hosts.nodes, "idle".__eq__, Deadline(_SECONDS))
        _wipe(hosts)
        timeline.close()
    return Session(description, hosts, first)


def _restart_slurm(timeline: Timeline, first_job: int) -> None:
    """Nothing else makes slurmctld forget a job that has ended."""
    session = timeline.session
    hosts, description = session.hosts, session.description
    halt = Halt(_SPARED, [description.slurm_conf_from(first_job)], Deadline(_SECONDS).seconds)
    _require_none(hosts.call(hosts.names, halt))
    hosts.controller.call(ResetClock())
    _wipe(hosts)
    timeline.close()
    if description.site.accounting:
        done = hosts.controller.run(accounting.FORGET_HISTORY)
        if done.returncode != 0:
            raise SlurmfaultError(f"The accounting database could not be emptied. {done.stderr}")
    boot.start_again(hosts, session.control, description)
    if left := session.control.queue():
        raise SlurmfaultError(f"job {left[0].id} is still {left[0].state}")


def _wipe(hosts: Hosts) -> None:
    hosts.controller.call(WipeShared())
    hosts.see_stored_files()


def _require_none(problems: Mapping[str, Sequence[str]]) -> None:
    if found := [f"{host}: {each}" for host, own in problems.items() for each in own]:
        raise SlurmfaultError("; ".join(found))
