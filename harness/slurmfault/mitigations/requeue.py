"""Checkpoint when Slurm signals the job, and put the job back in the queue.

    with requeue.on_signal(save_checkpoint, progress=lambda: state.step) as safe_point:
        while not finished():
            train_one_step()
            safe_point()

The signal has to reach Python: use `#SBATCH --signal=B:USR1@120` with `exec python3 ...`, or
`#SBATCH --signal=USR1@120` with `srun python3 ...`. Add `#SBATCH --requeue` to either.

A program in a container has no `scontrol`. Start the container through this file, which then talks
to Slurm for it: `exec python3 requeue.py apptainer exec image.sif python3 train.py`.

From slurmfault (MIT licence). This file needs only Python 3.9, so it can be copied alone.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

__all__ = ["iterate", "on_signal", "requeue", "requeue_elsewhere"]

# What a client prints when asking again may help, from src/common/slurm_errno.c in Slurm 20.11 to
# 26.05. A client also passes on the C library's words for a failed socket call.
_CONTROLLER_AWAY = re.compile(
    "Unable to contact slurm controller|standby mode|Rate limit exceeded|try again"
    "|Socket timed out|Zero Bytes|missing socket|Unable to process .* file descriptor"
    "|Communication (connection|shutdown) failure|Message (send|receive) failure"
    "|Received (zero length message|message length)|Failed to send entire message"
    "|Insane message length|Unexpected message received|(Read|Write) would block"
    "|Connection (timed out|refused|reset|rejected|forced closed)"
    "|Protocol authentication error|Authentication credential expired|authentication agent"
    "|Resource temporarily unavailable|Interrupted system call|Broken pipe"
    "|Transport endpoint is not connected|No route to host|Network is unreachable"
    "|Could not establish a configuration source"
)
_COMMAND_TIMEOUT = 120.0
_LONGEST_PAUSE = 30.0
# Nine pauses outlast the two minutes that a backup controller waits by default.
_ATTEMPTS_ON_SIGNAL = 10
_MOST_UNMEASURED_RESTARTS = 100

# sbatch(1): the warning comes 60 seconds ahead by default, and may be up to 60 seconds early.
_SIGNAL_VALUE = re.compile(r"[RB]*:?(?:SIG)?(\w+)(?:@(\d+))?", re.IGNORECASE)
_SIGNAL_OPTION = re.compile(r"--sig(?:n|na|nal)?[= \t]+[\"']?([\w:@]+)")
_DEFAULT_WARNING_SECONDS = _EARLY_WARNING_SECONDS = 60
_LONGEST_GUESSED_WARNING_SECONDS = 3600

# Names the folder in which a program leaves its request for the `requeue.py COMMAND` outside.
_MAILBOX = "REQUEUE_MAILBOX"
_MAILBOX_INTERVAL = 1.0
_PASSED_ON = ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "URG", "XCPU", "ALRM", "WINCH")
_NO_SCONTROL = (
    "there is no scontrol on PATH. If the program runs in a container, start that from the batch "
    "script with `exec python3 requeue.py COMMAND...`. Otherwise add Slurm's folder to PATH."
)

_T = TypeVar("_T")

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def on_signal(
    checkpoint: Callable[[], object],
    *,
    signals: Iterable[int] = (signal.SIGUSR1, signal.SIGTERM),
    progress: Callable[[], float] | None = None,
    max_stalled: int = 3,
    max_over_tasks: Callable[[int], int] | None = None,
) -> Iterator[Callable[[], None]]:
    """Catch `signals`, and give a function to call wherever the program's state is consistent.

    That function does nothing until a signal has come. Then it calls `checkpoint` and `requeue`,
    and exits with 128 plus the signal's number. Further signals do not interrupt it. If
    `checkpoint` raises, the job is not requeued. Use this in the main thread.

    SIGTERM also follows another task's crash, so it leads to a requeue only if Slurm is
    preempting the job, or if it is the job's warning of its time limit.

    At most `max_stalled` attempts in a row are requeued without progress. `progress` gives a
    number that grows with the work saved, such as the step. Without it, passing one safe point
    counts as progress, and the job is requeued at most 100 times.

    Tasks that wait for each other pass `max_over_tasks`, which gives the largest of the numbers
    that they each call it with. They then all save at the same safe point, before any requeues.
    """
    if max_stalled < 0:
        raise ValueError(f"max_stalled must be 0 or more, not {max_stalled!r}.")
    has_worked = False
    if "SLURM_JOB_ID" in os.environ and not _mailbox() and not shutil.which("scontrol"):
        _log.warning("This job will not be able to requeue itself: %s", _NO_SCONTROL)

    def safe_point() -> None:
        nonlocal has_worked
        number = handlers.received()
        if max_over_tasks is not None:
            number = int(max_over_tasks(number))
        if not number:
            has_worked = True
            return
        _log.warning("Received %s: saving a checkpoint", signal.Signals(number).name)
        checkpoint()
        if max_over_tasks is not None:
            max_over_tasks(0)
        if "SLURM_JOB_ID" in os.environ or _MAILBOX in os.environ:
            measured = None if progress is None else float(progress())
            request = _Request(number, measured, has_worked, max_stalled)
            try:
                if not _post(request):
                    _serve(request)
            except RuntimeError as error:
                _log.error("Saved the checkpoint, but cannot requeue: %s", error)
        # Not 0: the rest of the batch script and dependent jobs must not take the work as done.
        raise SystemExit(128 + number)

    with _Handlers(signals) as handlers:
        yield safe_point


def iterate(batches: Iterable[_T], safe_point: Callable[[], None]) -> Iterator[_T]:
    """Give each of `batches`, and call `safe_point` before raising a failure to get the next.

    Slurm's SIGTERM kills a loader's workers unless they were forked, and the loop would then
    fail before it reached its own safe point. The state must be consistent between two batches.
    """
    try:
        yield from batches
    except Exception:
        safe_point()
        raise


def requeue(*, attempts: int = 5, delay: float = 1.0) -> None:
    """Put this job, or this one task of an array, back in the queue if it is still running.

    A job that Slurm has already requeued, cancelled or timed out is left as it is. A controller
    that does not answer is asked again after `delay` seconds, doubled each time. A refusal
    raises `RuntimeError` with Slurm's words. Expect SIGTERM at any moment after the call.

    Under `requeue.py COMMAND`, this leaves the request to that process, and returns.
    """
    if attempts < 1:
        raise ValueError(f"attempts must be 1 or more, not {attempts!r}.")
    if not _post(_Request()):
        _ask_slurm(attempts, delay)


def requeue_elsewhere(*nodes: str, max_stalled: int = 3) -> NoReturn:
    """Requeue the job so that it avoids `nodes`, by default this one, and exit with 75.

    Slurm takes the exclusion only once the job is requeued, and is ending it by then. So the batch
    shell must outlive SIGTERM: start this program with `exec`, or after `trap '' TERM`.

    After `max_stalled` attempts in a row, the nodes are not to blame. That, and a refusal by
    Slurm, raises `RuntimeError`. Use this in the main thread.
    """
    job = _job_id()
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    if _count_stalled(None, restarts) > max_stalled:
        raise RuntimeError(f"Not requeueing: other nodes did not help in {max_stalled} attempts.")
    before = _show_job().get("ExcNodeList", "(null)").replace("(null)", "")
    own = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    avoided = ",".join(filter(None, [before, *(nodes or [own])]))
    _run(["scontrol", "show", "node", avoided])  # a wrong name must not cost the attempt
    _log.warning("Requeueing the job, which will avoid %s", avoided)
    with _Handlers([signal.SIGTERM]):
        _ask_slurm(_ATTEMPTS_ON_SIGNAL, delay=1.0)
        _run(["scontrol", "update", f"JobId={job}", f"ExcNodeList={avoided}"])
    raise SystemExit(75)


class _Request(NamedTuple):
    """What the decision to requeue needs to know of the program. With no signal, it is an order."""

    signal: int = 0
    progress: float | None = None
    has_worked: bool = False
    max_stalled: int = 0


def _serve(request: _Request) -> bool:
    """Requeue the job if it should be, and say whether it was."""
    refusal = request.signal and (
        _why_not_to_requeue(request.signal)
        or _bound_reached(request.progress, request.has_worked, request.max_stalled)
    )
    if refusal:
        _log.warning("Saved the checkpoint, and not requeueing: %s", refusal)
    else:
        _ask_slurm(_ATTEMPTS_ON_SIGNAL, delay=1.0)
    return not refusal


def _mailbox() -> Path | None:
    job, _, folder = os.environ.get(_MAILBOX, "").partition(":")
    # A job that this one submits inherits the variable. A container may hide SLURM_JOB_ID.
    jobs = job.split(",")
    return Path(folder) if folder and os.environ.get("SLURM_JOB_ID", jobs[0]) in jobs else None


def _post(request: _Request) -> bool:
    """Leave the request for `requeue.py COMMAND`, if that started this program."""
    mailbox = _mailbox()
    if mailbox is None:
        return False
    for attempt in range(_ATTEMPTS_ON_SIGNAL):
        draft = mailbox / f"{os.urandom(8).hex()}.tmp"
        try:
            draft.write_text(json.dumps({"schema": 1, **request._asdict()}))
            _replace(draft, draft.with_suffix(".json"))
            return True
        except OSError as error:
            failure = error
        if isinstance(failure, (FileNotFoundError, PermissionError)):
            break
        time.sleep(attempt / 10)
    if shutil.which("scontrol") and "SLURM_JOB_ID" in os.environ:
        return False
    raise RuntimeError(
        f"there is no scontrol on PATH, and {mailbox} cannot be written: {failure.strerror}. "
        f"Let the container write there, as with `--bind {mailbox.parent}`."
    )


def _replace(old: Path, new: Path) -> None:
    try:
        os.replace(old, new)
    except FileNotFoundError:  # NFS repeats a request whose reply was lost
        if new.name not in os.listdir(new.parent):
            raise


def _ask_slurm(attempts: int, delay: float) -> None:
    # Without "Incomplete", the SIGTERM from scancel would bring a cancelled job back to life,
    # and a job that preemption has already requeued would get an error.
    command = ["scontrol", "requeue", "Incomplete"]
    try:
        _run([*command, _job_id()], attempts, delay)
    except RuntimeError as error:
        if "not heterogeneous job leader" not in str(error):
            raise
        _run([*command, _show_job()["HetJobId"]], attempts, delay)


def _job_id() -> str:
    if "SLURM_JOB_ID" not in os.environ:
        raise RuntimeError("There is no job to requeue: SLURM_JOB_ID is not set.")
    job = os.environ["SLURM_JOB_ID"]
    # One task of an array has the array's own id, which names all the tasks. In any other job,
    # the array variables are not needed, and may be those of the job that submitted this one.
    if os.environ.get("SLURM_ARRAY_JOB_ID") == job and "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{job}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return job


def _run(command: list[str], attempts: int = _ATTEMPTS_ON_SIGNAL, delay: float = 1.0) -> str:
    # SLURM_CLUSTERS would send the request to another cluster, where the id is another job's.
    env = {name: value for name, value in os.environ.items() if name != "SLURM_CLUSTERS"}
    for attempt in range(1, attempts + 1):
        try:
            result = subprocess.run(
                command, capture_output=True, errors="replace", env=env, timeout=_COMMAND_TIMEOUT
            )
        except subprocess.TimeoutExpired:
            reason = f"no answer in {_COMMAND_TIMEOUT:g} seconds"
            continue
        except OSError as error:
            is_missing = command[0] == "scontrol" and not shutil.which("scontrol")
            reason = _NO_SCONTROL if is_missing else f"it cannot be started: {error.strerror}"
            break
        if result.returncode == 0:
            return result.stdout
        reason = result.stderr.strip() or f"exit status {result.returncode}"
        # Slurm signals every process of a job that it is ending, and this command is one of them.
        if result.returncode < 0:
            continue
        if not _CONTROLLER_AWAY.search(reason) or attempt == attempts:
            break
        _log.warning("Slurm did not answer, attempt %d of %d: %s", attempt, attempts, reason)
        time.sleep(delay)
        delay = min(2 * delay, _LONGEST_PAUSE)
    raise RuntimeError(f"`{' '.join(command)}` failed: {reason}")


def _show_job() -> dict[str, str]:
    text = _run(["scontrol", "show", "job", _job_id()])
    # Free text must not pass for a field. The name comes before the fields, and the rest after.
    text = re.sub(r"JobName=.*", "", text)
    return dict(reversed(re.findall(r"(\w+)=(\S*)", text)))


def _is_preempted(job: dict[str, str]) -> bool:
    return job.get("PreemptTime", "None") != "None"


def _why_not_to_requeue(number: int) -> str | None:
    if number != signal.SIGTERM:
        return None
    job = _show_job()
    if job.get("JobState") not in ("RUNNING", "SIGNALING", "SUSPENDED"):
        return f"Slurm has already ended this attempt, and the job is {job.get('JobState')}."
    if _is_preempted(job) or _is_warned_by_sigterm(job):
        return None
    return (
        "the job got SIGTERM, but is neither preempted nor warned of its time limit. "
        "Look for another task that failed."
    )


def _is_warned_by_sigterm(job: dict[str, str]) -> bool:
    """Slurm does not show that it has warned a job, so work out whether the warning is due."""
    limit, used = _seconds(job.get("TimeLimit", "")), _seconds(job.get("RunTime", ""))
    if limit is None or used is None:
        return False
    left = limit - used
    asked = _signal_asked_for()
    if asked is None:
        return left <= min(limit / 2, _LONGEST_GUESSED_WARNING_SECONDS + _EARLY_WARNING_SECONDS)
    value = _SIGNAL_VALUE.fullmatch(asked)
    if value is None or value[1].upper() not in ("TERM", str(int(signal.SIGTERM))):
        return False
    return left <= int(value[2] or _DEFAULT_WARNING_SECONDS) + _EARLY_WARNING_SECONDS


def _signal_asked_for() -> str | None:
    """Give the value of sbatch's --signal, "" if it had none, or None if there is no telling."""

    def output_of(*command: str) -> str:
        try:
            return _run(list(command), attempts=1).strip()
        except RuntimeError:
            return ""

    # Only accounting keeps the command line, and only since Slurm 21.08.
    command_line = output_of("sacct", "-nPX", "-oSubmitLine", "-j", _job_id())
    values = _SIGNAL_OPTION.findall(command_line.partition("--wrap")[0])
    if values or "SBATCH_SIGNAL" in os.environ:
        return values[-1] if values else os.environ["SBATCH_SIGNAL"]
    script = output_of("scontrol", "write", "batch_script", os.environ["SLURM_JOB_ID"], "-")
    directives = "\n".join(re.findall(r"^#SBATCH([^#\n]*)", script, re.MULTILINE))
    values = _SIGNAL_OPTION.findall(directives) or _SIGNAL_OPTION.findall(command_line)
    if values:
        return str(values[-1])
    return "" if command_line and script else None


def _seconds(duration: str) -> int | None:
    match = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", duration)
    if match is None:
        return None
    days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _bound_reached(progress: float | None, has_worked: bool, max_stalled: int) -> str | None:
    """Say why this job has been requeued often enough, if it has."""
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    stalled = 0 if progress is None and has_worked else _count_stalled(progress, restarts)
    is_unbounded = progress is None and restarts >= _MOST_UNMEASURED_RESTARTS
    if stalled <= max_stalled and not is_unbounded:
        return None
    job = _show_job()
    # Preemption is not the job's doing. And a job's first attempt inherits the restart count of
    # the job that submitted it.
    if _is_preempted(job) or (job.get("Restarts") == "0" and max_stalled > 0):
        return None
    if stalled > max_stalled:
        return (
            f"{stalled} attempts in a row made no progress. "
            "Check that the job loads its checkpoint, and has time to work before the signal."
        )
    return f"the job has restarted {restarts} times. Pass progress= to on_signal to allow more."


def _count_stalled(progress: float | None, restarts: int) -> int:
    """Record this attempt, and give how many in a row, up to this one, have made no progress."""
    # It is never removed: a task that has finished cannot know that the others have.
    folder = os.environ.get("SLURM_SUBMIT_DIR", "")
    path = Path(folder, f".requeue-{os.environ['SLURM_JOB_ID']}.json")
    try:
        try:
            last = json.loads(path.read_text())
        except (FileNotFoundError, ValueError):
            last = {"schema": 1, "restarts": -1, "stalled": 0, "best": None}
        if progress is not None and (last["best"] is None or progress > last["best"]):
            record = {**last, "stalled": 0, "best": progress}
        elif last["restarts"] == restarts:  # another task of this attempt came first
            record = last
        elif progress is None and last["restarts"] != restarts - 1:  # those between did work
            record = {**last, "stalled": 1}
        else:
            record = {**last, "stalled": last["stalled"] + 1}
        temporary = path.with_suffix(f".{os.urandom(8).hex()}.tmp")
        temporary.write_text(json.dumps({**record, "restarts": restarts}))
        _replace(temporary, path)
    except OSError as error:
        # One error must not end a long run, nor a read-only folder allow an endless one.
        _log.warning("Cannot record the job's progress: %s", error)
        return restarts + 1 if restarts >= _MOST_UNMEASURED_RESTARTS else 0
    return int(record["stalled"])


class _Handlers:
    """Notes signals, and keeps them from killing this process's workers before it has saved.

    Slurm signals every process of a step, so a loader's workers get the same signals.
    """

    active: _Handlers | None = None

    def __init__(self, signals: Iterable[int]) -> None:
        self._signals = list(signals)
        # Unlike a handler, a blocked signal is inherited however a child is started. Children
        # must still be able to end on SIGTERM and Ctrl-C.
        self._blocked = set(self._signals) - {signal.SIGTERM, signal.SIGINT}
        self._received: list[int] = []
        self.previous: dict[int, Any] = {}

    def __enter__(self) -> _Handlers:
        with contextlib.ExitStack() as undo:
            undo.callback(self.restore)
            for number in self._signals:
                self._replace(number, self._note)
            self._outer, _Handlers.active = _Handlers.active, self
            undo.callback(setattr, _Handlers, "active", self._outer)
            already = signal.pthread_sigmask(signal.SIG_BLOCK, self._blocked)
            undo.callback(signal.pthread_sigmask, signal.SIG_UNBLOCK, self._blocked - already)
            self._undo = undo.pop_all()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is SystemExit:
            self.previous.pop(signal.SIGCHLD, None)  # workers may still be dying
        self._undo.close()

    def received(self) -> int:
        """Give the number of a signal that has come, or 0. SIGTERM says least, so it comes last."""
        numbers = [*self._received, *(self._blocked & signal.sigpending())]
        return min(numbers, key=lambda number: number == signal.SIGTERM, default=0)

    def restore(self) -> None:
        while self.previous:
            signal.signal(*self.previous.popitem())

    def _replace(self, number: int, handler: Callable[[int, object], None]) -> None:
        self.previous.setdefault(number, signal.signal(number, handler) or signal.SIG_DFL)

    def _note(self, number: int, _frame: object) -> None:
        self._received.append(number)
        # PyTorch raises from its SIGCHLD handler when a worker dies, even during the checkpoint.
        if "torch" in getattr(signal.getsignal(signal.SIGCHLD), "__module__", ""):
            self._replace(signal.SIGCHLD, _do_nothing)


def _do_nothing(_number: int, _frame: object) -> None:
    pass


_forking = threading.local()
_filters_sigterm = False


def _before_fork() -> None:
    # Until the child has its own handlers, a SIGTERM would go to the parent's and be lost.
    _forking.mask = None
    if _Handlers.active is not None and signal.SIGTERM in _Handlers.active.previous:
        _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _after_fork_in_parent() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _after_fork_in_child() -> None:
    global _filters_sigterm
    parent_filters, _filters_sigterm = _filters_sigterm, False
    while _Handlers.active is not None:
        _Handlers.active.restore()
        _Handlers.active = _Handlers.active._outer
    if _forking.mask is None and not parent_filters:
        return
    forker = sys._getframe().f_back
    is_worker = forker and forker.f_globals.get("__name__") == "multiprocessing.popen_fork"
    if is_worker and hasattr(signal, "sigwaitinfo"):  # macOS has none, nor has it Slurm
        _filters_sigterm = True
        signal.signal(signal.SIGURG, _do_nothing)
        threading.Thread(target=_filter_sigterm, args=[os.getppid()], daemon=True).start()
    else:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def _filter_sigterm(parent: int) -> None:
    """In a forked worker, obey the parent's SIGTERM, but leave Slurm's to the parent.

    SIGTERM stays blocked, since only `sigwaitinfo` names the sender, and since PyTorch's workers
    install a handler of their own that dies.
    """
    while True:
        sender = signal.sigwaitinfo([signal.SIGTERM]).si_pid
        is_binding = sender in (parent, os.getpid()) or os.getppid() != parent
        loader = sys.modules.get("torch.utils.data")
        if loader is not None and loader.get_worker_info() is not None:
            if is_binding:
                os._exit(0)  # as PyTorch's handler does; its parent reports any other end
        elif is_binding or callable(signal.getsignal(signal.SIGTERM)):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            signal.raise_signal(signal.SIGTERM)
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
            # Only the main thread runs the worker's own handler, and it may be asleep.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)


def _supervise(command: list[str]) -> int:
    """Run `command`, pass signals on to it, and serve its requests. Give the job's exit status."""
    process: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if process is None:
            early.append(number)
        elif number == signal.SIGTERM and os.path.basename(command[0]) == "srun":
            # srun would answer with SIGKILL. This reaches its tasks, and does not cancel the job.
            with contextlib.suppress(RuntimeError):
                _run(["scancel", "--signal=TERM", _job_id()], attempts=1)
        else:
            process.send_signal(number)

    for name in _PASSED_ON:
        signal.signal(getattr(signal, f"SIG{name}"), pass_on)
    mailbox = Path(tempfile.mkdtemp(prefix=f".requeue-{_job_id()}.", dir=os.getcwd()))
    try:
        # These prefixes get a variable past --cleanenv and --containall.
        names = [prefix + _MAILBOX for prefix in ("", "APPTAINERENV_", "SINGULARITYENV_")]
        parts = [v for k, v in os.environ.items() if k.startswith("SLURM_JOB_ID_HET_GROUP_")]
        address = f"{','.join([os.environ['SLURM_JOB_ID'], *parts])}:{mailbox}"
        env = os.environ | dict.fromkeys(names, address)
        process = subprocess.Popen(command, env=env, close_fds=False)
        for number in early:
            process.send_signal(number)
        return _watch(process, mailbox)
    finally:
        shutil.rmtree(mailbox, ignore_errors=True)


def _watch(process: subprocess.Popen[bytes], mailbox: Path) -> int:
    read: set[str] = set()
    is_settled, last_looks = False, _ATTEMPTS_ON_SIGNAL
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_MAILBOX_INTERVAL)
        try:
            for name in sorted(set(os.listdir(mailbox)) - read):
                if name.endswith(".json") and not is_settled:
                    fields = json.loads((mailbox / name).read_text())
                    read.add(name)
                    is_settled = _serve(_Request(*(fields[each] for each in _Request._fields)))
        except RuntimeError as error:
            _log.error("Cannot requeue: %s", error)
            is_settled = True
        except OSError as error:
            # A program may clear its working directory.
            with contextlib.suppress(OSError):
                mailbox.mkdir(0o700)
            if process.returncode is not None:
                if not (last_looks := last_looks - 1):
                    raise OSError(
                        error.errno, f"{error.strerror}, so a request may be lost"
                    ) from None
                time.sleep(_MAILBOX_INTERVAL)
            continue
        if process.returncode is not None:
            status = process.returncode if process.returncode >= 0 else 128 - process.returncode
            return status or int(bool(read))  # the work is not done, whatever the command says


def _main() -> int:
    parser = argparse.ArgumentParser(
        description="Run a command, such as a container, and requeue the job when it asks."
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    command = parser.parse_args().command
    command = command[1:] if command[:1] == ["--"] else command
    if not command:
        parser.error("give a command, such as: apptainer exec image.sif python3 train.py")
    try:
        if "SLURM_JOB_ID" not in os.environ:
            os.execvp(command[0], command)
        if not shutil.which("scontrol"):
            parser.error("there is no scontrol on PATH. Run this outside the container.")
        return _supervise(command)
    except OSError as error:
        print(f"requeue: {error}", file=sys.stderr)
        return 127 if error.filename == command[0] else 1


if __name__ == "__main__":
    sys.exit(_main())
