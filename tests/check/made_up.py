"""Runs of a job, made up from a list of its acts."""

from slurmfault._check.aiming.baseline import Baseline
from slurmfault._check.aiming.profile import Profile
from slurmfault._check.work import sides
from slurmfault._trials.run import Chain, File, JobKey, JobRun, Run, Strike
from slurmfault._trials.trace import LOAD, PRINT, START, Event, Spent

RIGHT = {"/answer": File("a", "a", "21\n", 3)}
WRONG = {"/answer": File("b", "b", "25\n", 3)}


def run_of(*acts, state="COMPLETED", results=RIGHT, program="", size=10, **fields):
    """A number is a pause. "save X", "replace X", "load X", "fault" and "again" are as they say.

    "flush N" writes to a file that stays open, and "sync" only syncs one. "back-up X" reads the
    old X just before it replaces it. "append X" never syncs, and "unlink X", "mkdir X"
    and "rmdir X" are those calls. Anything else is printed.
    """
    events, spent, outputs, now, fault = [], [], [""], 0.0, None

    def add(op, path="/log", **details):
        nonlocal now
        now += 0.001
        attempt = len(outputs) - 1
        events.append(Event(now, 1, attempt, op, path, effort=now, program=program, **details))

    add(START)
    for number, act in enumerate(acts):
        verb, _, name = str(act).partition(" ")
        if not isinstance(act, str):
            now += act
            spent.append(Spent(now, 1, len(outputs) - 1, 0, act, act))
        elif verb in ("save", "replace", "back-up"):
            written = f"/{name}" if verb == "save" else f"/{name}.tmp{number}"
            for op in ("open", "write", "close"):
                details = {"size": size * (op == "write"), "empties": op == "open"}
                add(op, written, handle=("c1", number), **details)
            if verb == "back-up":
                add(LOAD, f"/{name}", reads=True)
            if verb != "save":
                add("rename", written, target=f"/{name}")
        elif verb in ("flush", "sync"):
            handle = ("c1", -len(outputs))
            if all(event.handle != handle for event in events):
                add("open", "/h5", handle=handle, reads=len(outputs) > 1)
            if verb == "sync":
                add("fsync", "/h5", handle=handle)
            else:  # a header, and then the block of that number
                add("write", "/h5", handle=handle, size=8)
                add("write", "/h5", handle=handle, size=100, offset=100 * int(name))
        elif verb == "append":
            offset = sum(event.size for event in events if event.path == f"/{name}")
            if not offset:
                add("open", f"/{name}", handle=("c1", name), empties=True)
            add("write", f"/{name}", handle=("c1", name), size=size, offset=offset)
        elif verb in ("unlink", "mkdir", "rmdir"):
            add(verb, f"/{name}")
        elif verb == "load":
            add(LOAD, f"/{name}", reads=True)
        elif verb == "fault":
            fault = Strike(now, 1)
        elif verb == "again":
            outputs.append("")
            add(START)
        else:
            outputs[-1] += f"{act}\n"
            add(PRINT, size=1)
    job = JobRun(
        id="1", number=1, key=JobKey(0, ""), chain=Chain("job", 0), state=state, outputs=outputs
    )
    return Run(jobs=[job], events=events, spent=spent, results=results, first_fault=fault, **fields)


def steps(first, last, *each, pause=0.1):
    return [act for n in range(first, last + 1) for act in (pause, f"step {n}", *each)]


def sides_of(*acts):
    run = run_of(*acts)
    return sides.around(run, run.first_fault, {run.jobs[0].work})


def baseline_of(*acts, restart=None, source="", **fields):
    """`restart` are the acts of a run that is interrupted."""
    run = run_of(*acts, "save answer", **fields)
    use = restart and sides_of(*restart).use()
    return Baseline(run, Profile(run, run), (), "24.11", source, lambda: use)
