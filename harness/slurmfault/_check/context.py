"""What a trial has at hand to arm its fault, before the job is submitted."""

from collections.abc import Callable
from dataclasses import dataclass, field

from slurmfault._cluster.cluster import Cluster
from slurmfault._timeline.fault import Fault
from slurmfault._timeline.injection import Injection
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline
from slurmfault._timeline.trigger import Trigger
from slurmfault._trials.recorder import Recorder
from slurmfault._trials.run import JobKey


@dataclass
class TrialContext:
    cluster: Cluster
    timeline: Timeline
    recorder: Recorder
    env: dict[str, str]
    injections: list[Injection] = field(default_factory=list)
    substitutes: dict[Fault, Fault] = field(default_factory=dict)
    """For the faults that cannot work in this run."""
    hang: str = ""
    """Set by a fault that has seen that the job will never end."""
    may_fail_launches: bool = False
    """Whether one of its faults may keep Slurm from starting the job."""
    _keys: dict[int, JobKey] = field(default_factory=dict)

    @property
    def session(self) -> Session:
        return self.timeline.session

    def inject(self, fault: Fault, when: Trigger) -> Injection:
        fault = next((other for each, other in self.substitutes.items() if each == fault), fault)
        self.injections.append(self.cluster.inject(fault, when, required=False))
        return self.injections[-1]

    def key_of(self, number: int) -> JobKey | None:
        """For a trigger that has `needs_job_ids`."""
        tracker = self.session.tracker
        if number not in self._keys and (name := tracker.id_of(number)):
            submission = tracker.job_ids().index(tracker.records(name)[0].submission)
            self._keys[number] = JobKey(submission, name.partition("_")[2])
        return self._keys.get(number)


Arm = Callable[[TrialContext], object]
