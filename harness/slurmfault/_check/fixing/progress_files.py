"""Which files change when a job gets further, and not while it hangs."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from slurmfault._trials.paths import shown
from slurmfault._trials.run import JobRun, Run
from slurmfault._trials.trace import LOAD, Save, by_family, family, is_named_like_a_log, saves_in

_MOST_FAMILIES = 8


def globs(clean: Run, requeued: Run) -> list[str]:
    """Words for the shell, from a clean run and one in which a job was warned and requeued."""
    jobs = {
        save: job
        for run in (clean, requeued)
        for job in run.jobs
        for save in saves_in(run.events_of(job))
        if _is_work(save)
    }
    families = by_family(jobs)
    kept = [families[name] for name in sorted(_showing_progress(clean, requeued) & {*families})]
    if len(kept) <= _MOST_FAMILIES:
        return [word([(save.path, jobs[save]) for save in saves]) for saves in kept]
    # Their names differ in more than numbers, so a longer run would have others.
    by_suffix = defaultdict(list)
    for save in (save for saves in kept for save in saves):
        folder, _, name = save.path.rpartition("/")
        path = f"{folder}/*{name[name.rfind('.') :] if '.' in name else ''}"
        by_suffix[re.sub(r"\d+", "#", path)].append((path, jobs[save]))
    return [word(paths) for paths in by_suffix.values()]


def _showing_progress(clean: Run, requeued: Run) -> set[str]:
    """The families of files, without those that a job writes whether or not it gets anywhere."""
    job, fault = requeued.target_job, requeued.first_fault
    assert job
    assert fault
    events = requeued.events_of(job)
    first = saves_in(event for event in events if event.attempt == 0)
    later = saves_in(event for event in events if event.attempt > 0)
    # The library itself reads files only at a warning.
    read = {event.path for event in events if event.attempt > 0 and event.op == LOAD}
    in_clean = [
        s for each in clean.jobs if each.key == job.key for s in saves_in(clean.events_of(each))
    ]
    times = Counter(save.family for save in in_clean)

    unwarned = [save for save in first if save.events[0].seconds < fault.seconds]
    # A clean run has no more of these after that moment. Each start may give them new names.
    all_done = {name for name, saves in by_family(unwarned).items() if len(saves) == times[name]}
    at_each_start = all_done & {save.family for save in later}
    blindly = {save.path for save in later} - read
    logs = {s.family for s in [*first, *later] if is_named_like_a_log(s) and s.path not in read}
    # Such as a monitor's output. But a database is opened for writing, and so seems unread.
    unread = {save.family for save in unwarned if save.path in blindly}
    drafts = {family(save.written) for save in in_clean} - set(times)
    likely = {save.family for save in [*first, *later, *in_clean]} - at_each_start - logs - drafts
    has_other_state = any(_is_work(save) and save.family in likely - unread for save in first)
    return likely - unread if has_other_state else likely


def _is_work(save: Save) -> bool:
    """Or else it is the library's record, or a tool's cache in the user's home."""
    return "/.requeue-" not in save.path and not shown(save.path).startswith("~/.")


def word(paths: Sequence[tuple[str, JobRun]]) -> str:
    """One glob for paths that differ only in their numbers, each with the job that saved it."""
    split = [re.split(r"(\d+)", shown(path)) for path, _ in paths]
    variables = {
        "SLURM_ARRAY_TASK_ID": [job.key.task for _, job in paths],
        "SLURM_JOB_ID": [str(job.number) for _, job in paths],
    }
    done, text = "", ""
    if split[0][0].startswith("~/"):
        done, split[0][0] = '"$HOME"', split[0][0][1:]
    for index, column in enumerate(zip(*split, strict=False)):
        names = [name for name, values in variables.items() if values == list(column)]
        if index % 2 == 0:
            text += re.sub(r"[\[\\\n\t]", "?", column[0])
        elif names and len(set(column)) > 1:  # the other tasks' work is not this one's progress
            done, text = f'{done}{_quoted(text)}"${{{names[0]}-}}"', ""
        else:
            text += "*"
    # find would take a leading dash for an option.
    return ("./" if shown(paths[0][0]).startswith("-") else "") + done + _quoted(text)


def _quoted(text: str) -> str:
    return shlex.quote(text) if text else ""
