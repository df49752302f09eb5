"""Which edits --fix offers, with made-up verdicts and no cluster."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from slurmfault._check import fix
from slurmfault._check.edits import edits_for, patch

SCRIPT = "#!/bin/bash\n#SBATCH --no-requeue\n\n# The work.\nexec 2>&1\ncat <<END\nhello\nEND"


@pytest.mark.parametrize("edit", edits_for("SIGUSR1"), ids=lambda edit: edit.title)
def test_an_edit_applies_as_a_patch_and_leaves_the_script_working(edit, tmp_path):
    script = tmp_path / "my job.sh"
    script.write_text(SCRIPT)

    text = patch(script.name, SCRIPT, edit.apply(SCRIPT))
    subprocess.run(["git", "apply"], input=text, text=True, cwd=tmp_path, check=True)

    assert script.read_text() == edit.apply(SCRIPT) != SCRIPT
    assert subprocess.check_output(["bash", script], text=True) == "hello\n"


def test_a_warning_for_the_tasks_reaches_them_before_the_scripts_own_trap_runs():
    script = '#!/bin/bash\n#SBATCH --signal=USR2@60\ntrap "sbatch $0" EXIT SIGUSR2\nsrun train\n'
    (edit,) = (edit for edit in edits_for("signal.SIGUSR2") if "pass the warning" in edit.title)

    assert edit.apply(script).splitlines()[1:4] == [
        "#SBATCH --signal=B:USR2@60",
        'stop_work() { kill -USR2 $!; scancel --signal=USR2 "$SLURM_JOB_ID"; wait $!; }',
        'trap "stop_work; sbatch $0" EXIT SIGUSR2',
    ]


@pytest.mark.parametrize(
    ("after", "edits"),
    [
        ({"preempt": "survived"}, ["allow requeueing"]),
        ({"preempt": "survived", "oom": "wrong-result"}, []),
        ({"preempt": "not-tested"}, []),
        ({"time-limit": "restarted"}, []),
    ],
)
def test_an_edit_is_offered_only_if_it_helps_and_does_no_harm(after, edits, tmp_path, monkeypatch):
    before = dict.fromkeys(("preempt", "time-limit", "oom"), "failed")

    class Patched:
        baseline = SimpleNamespace(run=None)

        def __init__(self, *_): ...
        def __enter__(self): ...
        def __exit__(self, *_): ...

        def trial(self, fault):
            return SimpleNamespace(fault=fault, verdict=(before | after)[fault])

    monkeypatch.setattr(fix, "Checker", Patched)
    check = SimpleNamespace(
        folder=SimpleNamespace(sources={"job.sh": SCRIPT}),
        baseline=SimpleNamespace(source=SCRIPT),
        accepts=lambda run: True,
        **dict.fromkeys(("request", "slurm", "clusters")),
    )
    trials = [SimpleNamespace(fault=fault, verdict=verdict) for fault, verdict in before.items()]
    found = fix.Fix(tmp_path / "fix.patch", "job.sh")

    with ThreadPoolExecutor(1) as pool:
        fix.search(found, check, trials, pool)

    assert (found.edits, found.file.exists()) == (edits, bool(edits))
