"""`slurmfault check` from end to end."""

import argparse
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault._check.checker import trials_at_once
from slurmfault._check.kinds import KINDS
from slurmfault._cli import main
from slurmfault._cli._trials import chosen_faults
from slurmfault._hosts import data_volume, engine
from slurmfault._trials.folder import MOST_BYTES

JOBS = Path(__file__).parent / "jobs"


@pytest.fixture
def check(capsys, tmp_path, monkeypatch):
    """Runs the command in a copy of a folder of jobs. Gives its status, output and errors."""

    def run(folder, *words):
        shutil.copytree(JOBS / folder, tmp_path, dirs_exist_ok=True)
        monkeypatch.chdir(tmp_path)
        return main(["check", *words]), *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Give one batch script"),
        (["lock.sbatch", "--", "argument"], "Give one batch script"),
        (["absent.sbatch"], "Cannot read absent.sbatch"),
        (["lock.sbatch", "--faults", "preempt,nodeloss"], "Did you mean 'node-loss'"),
        (["lock.sbatch", "--progress", "step ("], "no regular expression"),
        (["lock.sbatch", "--env", "STEPS"], "NAME=VALUE"),
        (["lock.sbatch", "--map", "scratch"], "absolute path"),
        (["lock.sbatch", "--map", "/data=../elsewhere"], "which is not in"),
        (["lock.sbatch", "--data", "/data/absent"], "--data /data/absent=LOCAL"),
        (["lock.sbatch", "--data", "/=."], "Cannot put data at"),
        (["lock.sbatch", "--apt", "a b"], "apt"),
        (["lock.sbatch", "--timeout", "0"], "above 0"),
        (["lock.sbatch", "--fix", "lock.sbatch"], "exists, and is no patch"),
        (["lock.sbatch", "--fix", "new", "--html", "./new"], "a file of its own"),
        (["lock.sbatch", "--tolerance", "5"], "fraction below 1"),
        (["lock.sbatch", "--jobs", "0"], "1 or more"),
        (["lock.sbatch", "--html", "."], "Cannot write the page"),
    ],
)
def test_bad_usage_is_refused_before_a_cluster_starts(check, words, message):
    status, _, errors = check("shell", *words)

    assert status == 2
    assert message in errors


@pytest.mark.parametrize(("given", "count"), [([], 10), (["hang"], 1), (["preempt,all"], 15)])
def test_the_faults_that_leave_a_node_up_must_be_asked_for(given, count):
    args = argparse.Namespace(faults=given, jobs=None, html=None)

    names = chosen_faults(args, KINDS)

    assert (len(names), "hang" in names) == (count, bool(given))


@pytest.mark.engine
def test_a_submit_command_gets_its_site_and_leaves_the_folder_alone(check, tmp_path):
    options = ("--result", "answer.txt", "--faults", "kill-mid-write,stripped-env", "--json")

    status, printed, errors = check("wrapper", *options, "--", "bash", "submit.sh", "p1", "6")

    report = json.loads(printed)
    assert (status, report["schema"]) == (1, 1)
    assert [(trial["fault"], trial["verdict"]) for trial in report["trials"]] == [
        ("stripped-env", "wrong-result"),
        ("kill-mid-write", "not-tested"),
    ]
    assert "has '7' on line 1, where the baseline has '42'" in report["trials"][0]["reason"]
    assert {"added the partition p1", "ignored --exclude=gpu17"} <= set(report["adaptations"])
    assert "[2/2]" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["submit.sh"]


@pytest.mark.engine
def test_a_failing_baseline_stops_the_check_with_its_diagnosis(check, tmp_path):
    status, printed, _ = check("shell", "--html", "page.html", "--", "sbatch", "--wrap", "gromacs")

    assert status == 1
    assert "fails without any fault" in printed
    assert "command-not-found" in printed
    assert "VERDICT" not in printed
    assert "<mark" in (tmp_path / "page.html").read_text()


@pytest.mark.engine
def test_a_log_that_slurm_cannot_open_is_named(check):
    words = ("sbatch", "--output=%x/%j.out", "lock.sbatch")  # %x is the script's own name

    status, printed, _ = check("shell", "--", *words)

    assert status == 1
    said = " ".join(printed.split())
    assert re.search(r"could not open the log lock.sbatch/\d+.out \(Not a directory\)", said)


@pytest.mark.engine
def test_results_that_differ_between_clean_runs_are_unverified(check):
    status, printed, _ = check(
        "shell", "random.sbatch", "--result=answer.txt", "--faults=missing-proc"
    )

    assert status == 5
    assert "that result cannot be compared" in " ".join(printed.split())
    assert "--verify" in printed
    assert "1 unverified" in printed


@pytest.mark.engine
def test_the_search_finds_a_checkpoint_in_two_files_and_writes_a_failing_test(check):
    options = ("--result", "answer.txt", "--faults", "preempt", "--explore", "--json")

    status, printed, _ = check("two_files", "train.sbatch", *options)

    report = json.loads(printed)
    assert (status, report["trials"][0]["verdict"]) == (1, "survived")
    assert report["explore"]["schedule"] == [
        {"fault": "Preempt()", "when": "when.file_op('open', 'epoch.txt.tmp', nth=4)"}
    ]
    command = [sys.executable, "-m", "pytest", report["explore"]["test"]]
    replay = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert replay.returncode == 1
    assert "answer.txt has '25' on line 1, where the baseline has '21'" in replay.stdout


@pytest.mark.engine
def test_ctrl_c_during_a_trial_ends_the_check_without_waiting_for_it(tmp_path):
    script = "#!/bin/bash\n[ -z $SLURM_RESTART_COUNT ] || sleep 600\n"
    (tmp_path / "job.sh").write_text(f"{script}for n in 1 2 3 4; do echo $n; sleep .1; done\n")
    command = [
        sys.executable,
        "-m",
        "slurmfault",
        "check",
        "job.sh",
        "--faults=preempt",
        "--verbose",
    ]
    # The trial's own deadline is then far beyond this test's.
    env = {**os.environ, "SLURMFAULT_SLOWDOWN": "10"}
    streams = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command], cwd=tmp_path, env=env, **streams
    ) as check:
        try:
            next(line for line in check.stderr if "Preempt() is in force" in line)

            check.send_signal(signal.SIGINT)

            check.communicate(timeout=120)
        finally:
            check.kill()
    assert check.returncode == 130


@pytest.mark.engine
def test_a_job_gets_the_programs_and_data_that_its_site_supplies(check, tmp_path, monkeypatch):
    copies, create = [], data_volume.create
    monkeypatch.setattr(data_volume, "create", lambda *a: copies.append(create(*a)) or copies[-1])
    (tmp_path / "set").mkdir()
    with open(tmp_path / "set/large", "wb") as file:
        file.write(b"100\n")
        file.truncate(MOST_BYTES + 1)
    options = ("--verify=grep -qx 126 answer.txt", "--data=/datasets/set=set", "--json")
    options += ('--stand-in=model=echo "$1"', '--stand-in=model.py=echo "$1"')

    _, printed, _ = check(
        "other_site", *options, "--faults=stripped-env", "--", "bash", "submit.sh"
    )

    report = json.loads(printed)
    assert report["baseline"]["passed"], report
    assert {"ignored --image=tools:1", "ignored --reservation=course"} <= set(report["adaptations"])
    assert "the command report was not found" in report["notes"][0]
    assert len(copies) == 1
    assert engine.connect().volumes.list(filters={"name": copies[0]}) == []


@pytest.mark.engine
@pytest.mark.parametrize(
    ("script", "result", "verdicts", "edits"),
    [
        (
            "shell/no_requeue.sbatch",
            "answer.txt",
            {"time-limit": ("failed", "survived")},
            ["requeue at the time limit"],
        ),
        (
            "python/never_warned.sbatch",
            "answer.txt",
            {"time-limit": ("failed", "survived")},
            ["pass the warning on, and requeue at the time limit"],
        ),
        (
            "python/never_warned_step.sbatch",
            "answer.txt",
            {"time-limit": ("failed", "survived")},
            ["pass the warning on, and requeue at the time limit"],
        ),
        (
            "python/would_requeue.sbatch",
            "answer.txt",
            {"time-limit": ("failed", "survived")},
            ["pass the warning on, and requeue at the time limit"],
        ),
        (
            "shell/late_trap.sbatch",
            "answer.txt",
            {"time-limit": ("failed", "survived")},
            ["pass the warning on, and requeue at the time limit"],
        ),
        (
            "shell/no_requeue.sbatch",
            "answer.txt",
            {"hang": ("hung", "survived")},
            ["requeue when the job hangs"],
        ),
        (
            "shell/result_in_log.sbatch",
            "steps.txt",
            {"preempt": ("failed", "survived")},
            ["allow requeueing"],
        ),
        (
            "shell/careless.sbatch",
            "answer.txt",
            {"stripped-env": ("wrong-result", "survived"), "io-error": ("wrong-result", "failed")},
            ["keep the environment under srun", "fail when a command fails"],
        ),
    ],
    ids=lambda value: value if str(value).endswith(".sbatch") else "",
)
def test_a_fix_is_tried_and_written_as_a_patch(check, tmp_path, script, result, verdicts, edits):
    options = (f"--result={result}", f"--faults={','.join(verdicts)}", r"--progress=step (\d+)")
    folder, name = script.split("/")

    status, printed, _ = check(folder, name, *options, "--fix=fix.patch", "--jobs=2", "--json")

    fix = json.loads(printed)["fix"]
    assert (status, fix["edits"]) == (1, edits), printed
    assert {fault: (fix["before"][fault], fix["after"][fault]) for fault in verdicts} == verdicts
    assert [harm["outcome"] for harm in fix["harms"]] == ["harmless"] * 5
    assert (tmp_path / name).read_text() == (JOBS / script).read_text()
    subprocess.run(["git", "apply", "fix.patch"], check=True)
    assert (tmp_path / name).read_text() != (JOBS / script).read_text()


@pytest.mark.parametrize(
    ("cores", "busy_share", "trials"), [(2, 0.9, 2), (2, 0.3, 3), (2, 0, 5), (64, 1, 5)]
)
def test_more_trials_run_at_once_if_the_job_mostly_waits(cores, busy_share, trials, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)

    assert trials_at_once(busy_share) == trials
