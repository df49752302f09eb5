"""A cluster of fake agents. They speak the real protocol, and answer from a table of jobs."""

import itertools
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass

import pytest

from slurmfault import Job, Site
from slurmfault._hosts.hosts import Hosts
from slurmfault._protocol import events, requests, wire
from slurmfault._site.description import CONTROLLER, describe
from slurmfault._site.releases import RELEASES
from slurmfault._timeline.session import Session
from slurmfault._timeline.timeline import Timeline

PATIENCE = 20


def pipe():
    read_end, write_end = os.pipe()
    return open(read_end, "rb"), open(write_end, "wb", buffering=0)


class FakeAgent:
    """Both a host's agent and the harness's connection to it."""

    errors = ""

    def __init__(self, name, cluster):
        self.name = name
        self.patterns, self.commands = [], []
        self._cluster = cluster
        self._sending = threading.Lock()
        self.incoming, self._outgoing = pipe()
        self._requests, self._from_harness = pipe()
        threading.Thread(target=self._serve, daemon=True).start()

    def send(self, data):
        if self._from_harness.closed:
            raise BrokenPipeError
        self._from_harness.write(data)

    def close(self):
        self._from_harness.close()

    def emit(self, message):
        with self._sending:
            self._outgoing.write(b"".join(wire.encode(message)))

    def _serve(self):
        with self._requests, self._outgoing:
            for asked in wire.decode(self._requests):
                try:
                    reply = wire.Replied(asked.number, self._cluster.obey(self, asked.request))
                except OSError as error:
                    reply = wire.Failed(asked.number, str(error), error.errno, "the agent's frames")
                if asked.number:
                    self.emit(reply)


@dataclass
class FakeJob:
    number: int
    state: str = "PENDING"
    start: int = 0
    task: tuple = ("N/A", "N/A")
    comment: str = ""

    def row(self):
        nodes = "c1" * (self.state != "PENDING" and self.start > 0)
        fields = [self.number, *self.task, self.state, "normal", nodes, self.start, "N/A"]
        fields += ["UNLIMITED", "N/A", "N/A", self.comment, "None"]
        return "".join(f"{field}\x1f" for field in fields) + "job\x1e\n"


class FakeCluster:
    def __init__(self, site=None):
        self.jobs = {}
        self.received = []
        self.pauses = set()
        self._resumed = threading.Condition()
        self.files = {}
        self.on_squeue = lambda: None
        self._answers = {}
        self._numbers = itertools.count(1)
        self._seconds = itertools.count(1_000, 10)
        description = describe(site or Site(nodes=1), RELEASES["24.11"], cgroup=2)
        self.hosts = Hosts(description)
        self.agents = {name: FakeAgent(name, self) for name in self.hosts.names}
        for name, agent in self.agents.items():
            self.hosts.connect(name, agent)
        self.session = Session(description, self.hosts)
        self.timeline = Timeline(self.session)
        self.tracker, self.inject = self.session.tracker, self.timeline.inject

    def close(self):
        self.timeline.close()
        self.hosts.disconnect()

    def obey(self, agent, request):
        self.received.append(request)
        match request:
            case requests.Run(argv=[program, *_]):
                is_squeue = program.endswith("squeue")
                if is_squeue:
                    self.on_squeue()
                rows = "".join(job.row() for job in list(self.jobs.values())) * is_squeue
                return requests.Exited(0, rows.encode(), b"")
            case requests.Read(path=path):
                if path not in self.files:
                    raise FileNotFoundError(2, "No such file")
                return self.files[path]
            case requests.WatchFiles():
                agent.patterns = request.patterns
            case requests.WatchCommands():
                agent.commands = request.commands
            case requests.AnswerFileCall() | requests.AnswerCommand():
                self._answers.pop(request.number).set_result(request)
            case requests.PauseJob(key=key, job=job):
                self.pauses.add((key, job))
                return len(self._processes(job))
            case requests.ResumeJob(key=key, job=job):
                with self._resumed:
                    self.pauses.remove((key, job))
                    self._resumed.notify_all()
            case requests.CountHits():
                return 1
            case requests.ListProcesses(job=job):
                return requests.JobProcesses(self._processes(job), age=1000, cpu_seconds=0)

    def await_no_pause(self):
        with self._resumed:
            assert self._resumed.wait_for(lambda: not self.pauses, PATIENCE)

    def _processes(self, number):
        is_running = number in self.jobs and self.jobs[number].state == "RUNNING"
        return [requests.Process(100 + number, "work", "./work", 5000, True)] * is_running

    def submit(self, **fields):
        number = len(self.jobs) + 1
        self.jobs[number] = FakeJob(number, **fields)
        return Job(self.tracker, str(number))

    def start(self, job):
        self.jobs[int(job.id)].start = next(self._seconds)
        self.jobs[int(job.id)].state = "RUNNING"
        return job

    def end(self, job, state, *, requeue=False, status=0):
        fake = self.jobs[int(job.id)]
        array = " ArrayJobId={} ArrayTaskId={}".format(*fake.task) * (fake.task[1] != "N/A")
        line = (
            f"JobId={fake.number} UserId=user(1) GroupId=user(1) Name=job JobState={state} "
            f"Partition=normal TimeLimit=UNLIMITED StartTime={fake.start} EndTime={fake.start + 5} "
            f"NodeList=c1 NodeCnt=1 EligibleTime=1{array} DerivedExitCode=0:0 "
            f"ExitCode={status}:0 \n"
        )
        fake.state = "PENDING" if requeue else state
        self.agents[CONTROLLER].emit(events.Completions(line.encode()))
        self.hosts.controller.call(requests.DropCaches())  # its reply follows the event

    def file_call(self, op, path, job=None, **details):
        """Hold an operation on c1, and return a future of its answer."""
        number, is_done = next(self._numbers), "found" in details
        held = events.HeldFileCall(number, op, is_done, job and int(job.id), path, **details)
        return self._hold("c1", held)

    def prints(self, job, text):
        return self.file_call("write", "/shared/work/job.out", job, is_log=True, found=[text])

    def command(self, name):
        return self._hold("login", events.HeldCommand(next(self._numbers), name, False, None))

    def _hold(self, host, call):
        answer = self._answers[call.number] = Future()
        self.agents[host].emit(call)
        answer.wait = lambda: answer.result(PATIENCE)
        return answer


@pytest.fixture(scope="session")
def new_fake():
    return FakeCluster


@pytest.fixture
def fake():
    cluster = FakeCluster()
    yield cluster
    cluster.close()
