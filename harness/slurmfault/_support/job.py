"""`diagnose --job`: all that this machine's Slurm and files tell of one job."""

import os
import pwd
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import replace

from slurmfault._base.errors import HostError, UsageError
from slurmfault._base.files import read_whole
from slurmfault._base.text import decode, printable
from slurmfault._script.sbatch import LARGEST_SCRIPT
from slurmfault._signatures import findings_in_script
from slurmfault._signatures.findings import Finding, finding
from slurmfault._signatures.matcher import Evidence
from slurmfault._support import attempts, facts, log_paths
from slurmfault._support.attempts import Attempt
from slurmfault._support.logs import Logs
from slurmfault._support.slurm import NoAnswer, Slurm
from slurmfault._support.tasks import SLURM, Task, weighed

_JOB_ID = re.compile(r"(?:Submitted batch job )?([1-9]\d{0,9}(?:[_+]\d{1,10})?)(?:\.\w+)?")
# The clocks of a file server and of the controller may differ by this much.
_SLACK = 600
_LAUNCH = 10


class JobEnquiry:
    def __init__(self, job: object, logs: Logs, given: Sequence[str]) -> None:
        if not (match := _JOB_ID.fullmatch(str(job).strip())):
            raise UsageError(f"A job's id is such as 4711 or 4711_3, not {job!r}.")
        self._id, self._logs, self._given = match[1], logs, given
        self._slurm, self._search = Slurm(), log_paths.Search()
        self._script = self._script_name = ""
        self._failures: list[str] = []
        self.unseen: list[str] = []

    def tasks(self) -> list[Task]:
        current = self._asked(self._slurm.current, "The controller did not answer")
        accounted = self._asked(self._slurm.accounted, "Accounting did not answer")
        known = attempts.by_task(accounted, current)
        if not known:
            self._fall_back_on_files()
            return []
        self._find_script(next(iter(known.values()))[-1])
        return [self._task(each, is_alone=len(known) == 1) for each in known.values()]

    def mistakes_in_the_script(self, tasks: Sequence[Task]) -> tuple[Finding, ...]:
        try:
            found = findings_in_script(os.fsencode(self._script), self._script_name)
        except UsageError as error:
            self.unseen.append(f"The script was not checked. {error}")
            return ()
        is_outlived = all(task.state == "COMPLETED" for task in tasks)
        return tuple(replace(each, fatal=False if is_outlived else None) for each in found)

    def _asked(self, ask: Callable[[str], list[Attempt]], failure: str) -> list[Attempt]:
        try:
            return ask(self._id)
        except NoAnswer as error:
            self._failures.append(str(error))
            is_off = "disabled" in str(error)
            why = "This site keeps no accounts of jobs" if is_off else f"{failure} ({error})"
            lost = ", so earlier attempts, steps and the use of memory are unknown"
            self.unseen.append(why + lost * (ask == self._slurm.accounted) + ".")
            return []

    def _fall_back_on_files(self) -> None:
        files = self._given or self._search.named_after(self._id, os.curdir)
        advice = "Give its log, or run this in the folder from which it was submitted."
        if not files and len(self._failures) == 2:
            raise HostError(f"Cannot ask Slurm: {self._failures[0]}. Run this on a login node.")
        if not files:
            why = " ".join([f"Slurm does not know job {self._id}, or hides it.", *self.unseen])
            raise UsageError(f"{why} {advice}")
        self.unseen.append(f"Slurm told nothing of job {self._id}, so only its logs were read.")
        self._given = files

    @property
    def files(self) -> Sequence[str]:
        """Those that the user gave, or that stand in for a job that Slurm has forgotten."""
        return self._given

    def _find_script(self, attempt: Attempt) -> None:
        named = attempt.script or "".join(log_paths.submission(attempt)[1][:1])
        self._script_name = named and os.path.join(attempt.folder, named)
        self._script = self._slurm.script(attempt)
        if self._script or not named:
            self._script_name = self._script_name or "<script>"
            return
        try:
            if not os.path.isfile(self._script_name):
                raise FileNotFoundError(0, "it is no longer there")
            if _is_lent(self._script_name, attempt.user):
                raise PermissionError(0, f"it does not belong to {attempt.user}")
            self._script = decode(read_whole(self._script_name, most_bytes=LARGEST_SCRIPT))
            if os.path.getmtime(self._script_name) > attempt.submitted + _SLACK:
                self.unseen.append(f"{self._script_name} has changed since it was submitted.")
        except OSError as error:
            self.unseen.append(f"The script {self._script_name} was not read: {error.strerror}.")

    def _task(self, own: Sequence[Attempt], *, is_alone: bool) -> Task:
        last = own[-1]
        ran = [attempt for attempt in own if attempt.has_run]
        files = self._given if self._given and is_alone else self._logs_of(last, ran)
        task = weighed(own, files, self._logs)
        for file in (file for file in files if file not in self._given):
            if why := self._logs.unreadable.pop(file, None):
                self.unseen.append(f"The log {file} was not read: {why}.")
        shown = task.findings or self._for_want_of_a_log(last, files)
        found = (self._blamed_on_the_node(each, last) for each in shown)
        return replace(task, findings=tuple(facts.added(f, own, files, self._slurm) for f in found))

    def _for_want_of_a_log(self, last: Attempt, files: Sequence[str]) -> list[Finding]:
        """Older releases record nothing of a log that they could not open."""
        is_at_once = last.state == "FAILED" and last.has_run and (last.elapsed or 0) < _LAUNCH
        if files or not (is_at_once and last.logs and log_paths.named_by_slurm(last, "")):
            return []
        return [self._guess("output-path-unwritable", last.as_slurm_says())]

    def _guess(self, signature: str, excerpt: str) -> Finding:
        evidence = Evidence(0, 1, printable(excerpt), count=1)
        return finding(self._logs.catalog[signature], SLURM, evidence, certain=False)

    def _blamed_on_the_node(self, found: Finding, last: Attempt) -> Finding:
        """Slurm could not open a log, although its folder is in order as seen from here."""
        if found.signature != "output-path-unwritable" or found.fatal is False:
            return found
        logs = log_paths.named_by_slurm(last, self._script)
        if not all(_may_be_made(log, last.user) for log in logs):
            return found
        guess = self._guess("lost-mount", last.as_slurm_says())
        return replace(guess, consequences=(found,))

    def _logs_of(self, last: Attempt, ran: Sequence[Attempt]) -> list[str]:
        if not ran and not last.restarts:
            return []
        attempt = replace(ran[-1], logs=last.logs or ran[-1].logs) if ran else last
        named = log_paths.named_by_slurm(attempt, self._script)
        present = [path for path in named if not _is_missing(path)]
        present = present or self._search.named_after(last.id, last.folder)
        if not present:
            self.unseen.append(f"There is no log {named[0]}." if named else "The job keeps no log.")
        return [path for path in present if self._is_its_own(path, attempt)]

    def _is_its_own(self, path: str, attempt: Attempt) -> bool:
        """A name without the job's id is used again by the next job."""
        if not os.path.exists(path):  # reading it will say why
            return True
        if not os.path.isfile(path):
            return False
        if _is_lent(path, attempt.user):
            self.unseen.append(f"{path} does not belong to {attempt.user}, so it was not read.")
            return False
        written = os.path.getmtime(path)
        is_later = attempt.has_ended and attempt.end and written > attempt.end + _SLACK
        has_its_id = re.search(rf"(?<!\d)({attempt.number}|{attempt.id.split('_')[0]})(?!\d)", path)
        if written < attempt.submitted - _SLACK or (is_later and not has_its_id):
            self.unseen.append(f"{path} was written at another time, so it is another job's log.")
            return False
        return True


def _is_missing(path: str) -> bool:
    """A file in a folder that is closed to us may well be there."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _is_lent(path: str, user: str) -> bool:
    """Through a link, staff's rights could put lines of a closed file into a reply to that user."""
    status = os.stat(path)
    try:
        own = pwd.getpwnam(user).pw_uid
    except KeyError:
        return False
    return own not in (os.geteuid(), status.st_uid) and not status.st_mode & stat.S_IROTH


def _may_be_made(path: str, user: str) -> bool:
    try:
        folder = os.stat(os.path.dirname(path))
        is_owner = pwd.getpwnam(user).pw_uid == folder.st_uid
    except (OSError, KeyError):
        return False
    return is_owner and bool(folder.st_mode & stat.S_IWUSR) and not os.path.lexists(path)
