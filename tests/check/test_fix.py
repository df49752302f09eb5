"""Which edits --fix offers, and what they make of a script. No cluster starts."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from slurmfault import UsageError, diagnose
from slurmfault._check.fixing import edits, harms, progress_files, requeueing, search, watchdog
from slurmfault._check.fixing.harms import Harm, Outcome
from slurmfault._script import editing, sbatch
from slurmfault._trials.run import Chain, JobKey, JobRun, Run, Strike
from slurmfault._trials.trace import LOAD, PRINT, START, Event
from slurmfault._trials.verdicts import Trial, Verdict

SCRIPT = "#!/bin/bash\n#SBATCH --no-requeue\n\n# The work.\nexec 2>&1\ncat <<END\nhello\nEND"


def at_the_limit(script, **others):
    """Each patched script that would be tried."""
    found = edits.edits_for("job.sh", {"job.sh": script, **others})
    return [edit.apply(script) for edit in found if edit.entry]


def options(script):
    return [(option.name, option.value) for option in sbatch.options_of(script)]


def call(script):
    (line,) = (line for line in script.splitlines() if line.startswith("requeue_on_signal "))
    return line.removeprefix("requeue_on_signal ").removesuffix(' -- "$0" "$@"')


def work(script):
    return script.rpartition('-- "$0" "$@"\n\n')[2]


@pytest.mark.parametrize(
    "edit",
    edits.edits_for("job.sh", {"job.sh": SCRIPT}, watchdog.Signs(1800, ["'a b*'"])),
    ids=lambda edit: edit.title,
)
@pytest.mark.parametrize("apply", [["git", "apply"], ["patch", "-p1"]], ids=" ".join)
def test_an_edit_applies_as_a_patch_and_leaves_the_script_working(edit, apply, tmp_path):
    script = tmp_path / "my job.sh"
    script.write_text(SCRIPT)

    text = edits.patch(script.name, SCRIPT, edit.apply(SCRIPT))
    subprocess.run(apply, input=text, text=True, cwd=tmp_path, check=True)

    assert script.read_text() == edit.apply(SCRIPT) != SCRIPT
    assert subprocess.check_output(["bash", script], text=True) == "hello\n"
    assert diagnose(script=script).findings == ()


def test_a_patch_replaces_an_earlier_one_but_not_the_users_own(tmp_path):
    ours, theirs = tmp_path / "ours.patch", tmp_path / "theirs.patch"
    theirs.write_text("--- a/job.sh\n+++ b/job.sh\n")

    for after in ("first\n", "second\n"):
        edits.FILE.write(ours, edits.patch("job.sh", "", after).encode())

    assert ours.read_text().endswith("+second\n")
    with pytest.raises(UsageError, match="is no patch of slurmfault's"):
        edits.FILE.require_writable(theirs)


@pytest.mark.parametrize(
    ("asked", "sent", "library"),
    [
        ("--time=60", "B:USR1@120", "--signal=USR1 --notice=120"),
        ("--time=0-1:00", "B:USR1@120", "--signal=USR1 --notice=120"),
        ("--time=00:04:00", "B:USR1@60", "--signal=USR1 --notice=60"),
        ("--time=2", "B:USR1@30", "--signal=USR1 --notice=30"),
        ("--signal=RB:USR2@900", "RB:USR2@900", "--signal=USR2 --notice=900"),
        ("--signal=br:sigusr2@900", "br:sigusr2@900", "--signal=USR2 --notice=900"),
        ("--signal 'B:15'", "B:15", "--signal=TERM --notice=60"),
        ("--sig=B:INT@30 --signal=B:HUP@40", "B:HUP@40", "--signal=HUP --notice=40"),
        ("--signal=R:12@90 # for the tasks", "RB:USR2@90", "--signal=USR2 --notice=90"),
        ("--signal=B:USR2@0", "B:USR2@120", "--signal=USR2 --notice=120"),
    ],
)
def test_every_form_of_the_warning_is_read(asked, sent, library):
    patched = at_the_limit(f"#!/bin/sh\n#SBATCH {asked}\ntrain\n")[0]

    assert dict(options(patched))["signal"] == sent
    assert call(patched) == library
    assert {("requeue", ""), ("open-mode", "append")} <= set(options(patched))


@pytest.mark.parametrize(
    "script",
    [
        "#!/bin/bash\n#SBATCH --signal=B:KILL@60\ntrain\n",
        "#!/bin/ksh\ntrain\n",
        "#!/bin/bash\ncd work\n#PBS -q long\ntrain\n",
        at_the_limit("#!/bin/bash\ntrain\n")[0],
    ],
    ids=["cannot be trapped", "ksh", "late #PBS", "patched already"],
)
def test_a_script_that_the_library_does_not_suit_is_left_alone(script):
    assert set(at_the_limit(script)) == {script}


@pytest.mark.parametrize(
    ("body", "others", "calls"),
    [
        ("train", {}, ["", "--pass-on=TERM"]),
        ("python a.py", {"a.py": "signal.SIGUSR1"}, ["--pass-on=USR1", ""]),
        ("#SBATCH --signal=USR1\nsrun train", {}, ["--pass-on=USR1"]),
        ("#SBATCH --signal=B:USR1\nexec train", {}, ["--pass-on=USR1"]),
        ("#SBATCH --signal=B:TERM\npython a.py", {"a.py": "SIGTERM"}, ["--pass-on=TERM"]),
        ("trap save 10\ntrain & wait", {}, ["--trap", "--trap --pass-on=TERM"]),
        (". lib.sh; train", {"lib.sh": "trap a USR1"}, ["--trap --pass-on=USR1", "--trap"]),
        ("echo 'trap save 10'; trap - 10", {}, ["", "--pass-on=TERM"]),
    ],
)
def test_the_warning_still_reaches_whatever_waits_for_it(body, others, calls):
    tried = at_the_limit(f"#!/bin/bash\n{body}\n", **others)

    assert [" ".join(call(each).split()[2:]) for each in tried] == calls


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("trap 'save; scontrol requeue $SLURM_JOB_ID' USR1", "trap 'save; requeue_job' USR1"),
        ('trap "scontrol requeue \\"\\$SLURM_JOBID\\"" TERM', 'trap "requeue_job" TERM'),
        ("é() { scontrol requeue ${SLURM_JOB_ID} >log; }", "é() { requeue_job >log; }"),
        ("trap 'sbatch \"$0\"; exit' USR1", "trap 'requeue_job; exit' USR1"),
        ("f() { sbatch job.sh; }\ntrap f USR1", "f() { requeue_job; }\ntrap f USR1"),
        ("trap 'sbatch job.sh $((n + 1))' USR1", None),
        ("trap 'sbatch report.sh' USR1; sbatch job.sh; scontrol requeue $other", None),
        ("cat <<END\nscontrol requeue $SLURM_JOB_ID\nEND", None),
        ("trap 'rm -r $TMP' EXIT TERM\nexec train", None),
    ],
)
def test_only_the_scripts_own_requeue_is_rewritten(before, after):
    patched = at_the_limit(f"#!/bin/bash\n{before}\n")[0]

    assert work(patched) == f"{after or before}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("#SBATCH --no-requeue # why", "# why\n#SBATCH --requeue"),
        ("#SLURM -J 'a b' --no-req", '#SBATCH -J "a b"\n#SBATCH --requeue'),
        ("#SBATCH --requeue", "#SBATCH --requeue"),
        ("#SBATCH -n1\n#SBATCH hetjob", "#SBATCH -n1\n#SBATCH --requeue\n#SBATCH hetjob"),
        ("run\n#SBATCH --requeue", "#SBATCH --requeue\nrun\n#SBATCH --requeue"),
    ],
)
def test_an_option_takes_the_place_of_its_opposite(before, after):
    edited = editing.with_option(f"#!/bin/sh\n{before}\n", "--requeue", ["no-requeue"])

    assert edited == f"#!/bin/sh\n{after}\n"


def test_new_code_goes_below_every_directive_and_splits_no_comment_from_its_code():
    edited = editing.with_code("#!/bin/sh\n# Old:\n##SBATCH -n1\n# The work.\nrun", "new")

    assert edited == "#!/bin/sh\n# Old:\n##SBATCH -n1\nnew\n# The work.\nrun\n"


def run_of(*attempts, tasks=("",)):
    """Each attempt is words: a file that is saved, <FILE for a read, and ! for the warning."""
    events, jobs, fault = [], [], None
    for number, task in enumerate(tasks, 1):
        key = JobKey(0, task)
        jobs.append(JobRun(id="", number=number, key=key, chain=Chain("", 0), state=""))
        for attempt, words in enumerate(attempts):
            for word in words.replace("TASK", task).split():
                now, path = len(events), f"/shared/work/{word.lstrip('<')}"
                if word == "!":
                    fault = fault or Strike(now, number)
                for op in [] if word == "!" else [LOAD] if word[0] == "<" else ["open", "write"]:
                    events.append(Event(now, number, attempt, op, path, handle=("", now), size=1))
    return Run(jobs=jobs, events=events, first_fault=fault)


@pytest.mark.parametrize(
    ("clean", "first", "second", "globs"),
    [
        ("c c c", "c ! .requeue-1.txt", "<c c c", ["c"]),
        ("out", "! saved", "<saved out", ["out", "saved"]),
        ("p1 p2 p3", "p1 !", "p2 p3", ["'p*'"]),
        ("pid c c", "pid c !", "pid <c c", ["c"]),
        ("v0/a v0/b c c", "v0/a v0/b c !", "v1/a v1/b <c c", ["c"]),
        ("runs c c", "runs c !", "<runs runs <c c", ["c"]),
        ("gpu c gpu c", "gpu c !", "<c gpu c", ["c"]),
        ("a.log db a.log db", "a.log db !", "a.log db", ["db"]),
        ("$(x)[1] $(x)[2]", "$(x)[1] !", "$(x)[2]", ["'$(x)?*]'"]),
    ],
    ids=["one", "warned", "parts", "start", "new name", "counter", "monitor", "database", "odd"],
)
def test_progress_is_read_from_the_files_that_only_work_changes(clean, first, second, globs):
    assert progress_files.globs(run_of(clean), run_of(first, second)) == globs


def test_a_task_of_an_array_goes_by_its_own_files():
    clean = run_of("tTASK/s1 tTASK/s2", tasks=("1", "2"))
    requeued = run_of("tTASK/s1 !", "tTASK/s2", tasks=("1", "2"))

    assert progress_files.globs(clean, requeued) == ["t\"${SLURM_ARRAY_TASK_ID-}\"'/s*'"]


def test_the_progress_files_join_the_call():
    patched = requeueing.with_progress(at_the_limit("#!/bin/sh\ntrain\n")[0], ["a", "'b*'"])

    assert call(patched).endswith("--progress=a --progress='b*'")


@pytest.mark.parametrize(
    ("after", "outcome", "kept"),
    [
        ({"preempt": "survived"}, Outcome.HARMLESS, ["allow requeueing"]),
        ({"preempt": "survived"}, Outcome.AS_BEFORE, ["allow requeueing"]),
        ({"preempt": "survived"}, Outcome.HARMFUL, []),
        ({"preempt": "survived"}, Outcome.NOT_TESTED, []),
        ({"preempt": "survived", "oom": "wrong-result"}, Outcome.HARMLESS, []),
        ({"preempt": "not-tested"}, Outcome.HARMLESS, []),
        ({"time-limit": "restarted"}, Outcome.HARMLESS, []),
    ],
)
def test_an_edit_is_kept_only_if_it_helps_and_does_no_harm(after, outcome, kept, monkeypatch):
    before = dict.fromkeys(("preempt", "time-limit", "oom"), Verdict.FAILED)

    class Patched:
        baseline = SimpleNamespace(run=None)

        def __init__(self, edited):
            self.folder = SimpleNamespace(sources=edited)

        def __enter__(self): ...
        def __exit__(self, *_): ...

        def trial(self, fault):
            return Trial(fault=fault, verdict=Verdict((before | after)[fault]), reason="")

    monkeypatch.setattr(harms, "tried", lambda *_, **__: Harm(outcome, ""))
    check = SimpleNamespace(
        folder=SimpleNamespace(sources={"job.sh": SCRIPT}),
        accepts=lambda run: True,
        rewritten=Patched,
    )
    trials = [SimpleNamespace(fault=fault, verdict=verdict) for fault, verdict in before.items()]
    found = search.Fix(None, "job.sh")

    with ThreadPoolExecutor(1) as pool:
        search.search(found, check, trials, pool)

    assert (found.edits, bool(found.patch)) == (kept, bool(kept))
    assert ("allow requeueing" in found.rejected) == (not kept)


def printing_at(seconds, limit):
    job = JobRun(id="1", number=1, key=JobKey(0, ""), chain=Chain("a", 0), state="COMPLETED")
    events = [Event(0, 1, 0, START, "log"), *(Event(at, 1, 0, PRINT, "log") for at in seconds)]
    return Run(jobs=[job], events=events, submitted=[[f"--time={limit}"]])


@pytest.mark.parametrize(
    ("seconds", "limit", "allowed"),
    [
        (range(1, 101), "4:00:00", 1800),
        (range(1, 11), "1-0", 13200),
        ([6, 7, 8, 9, 10], "4:00:00", None),
        ([], "4:00:00", None),
        (range(1, 101), "30", None),
    ],
)
def test_a_watchdog_allows_more_than_a_real_runs_longest_silence(seconds, limit, allowed):
    signs = watchdog.signs_of(printing_at(seconds, limit))

    assert (signs and signs.seconds) == allowed


def test_both_edits_that_requeue_share_one_library():
    patched = watchdog.with_watchdog(at_the_limit(SCRIPT)[0], watchdog.Signs(1800, []))
    patched = requeueing.with_progress(patched, ["x"], watchdog.ENTRY)

    assert patched.count(requeueing.library()) == 1
    assert "\nrequeue_on_silence --seconds=1800 --progress=x\n" in patched
