"""From the main log of Nextflow or Snakemake to the logs of its failed tasks."""

import pytest

from slurmfault import HostError, UsageError, diagnose

OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=71.batch.\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def outcome(diagnosis):
    return [(t.name, t.exit_status, t.cause and t.cause.signature) for t in diagnosis.tasks]


def completed(job, name, status, folder):
    return (
        "Mar-03 10:00:00 [Task monitor] DEBUG n.processor.TaskPollingMonitor - Task completed > "
        f"TaskHandler[jobId: {job}; id: 1; name: {name}; status: COMPLETED; exit: {status}; "
        f"error: -; workDir: /moved/work/{folder} started: 1; exited: -; ]\n"
    )


@pytest.mark.parametrize("given", ["", ".nextflow.log"])
def test_nextflow(tmp_path, given):
    main = "Mar-03 10:00:00.000 [main] DEBUG nextflow.cli.Launcher - $> nextflow run a.nf\n"
    main += completed(69, "TRIM (1)", 137, "aa/1") + completed(70, "TRIM (1)", 0, "aa/2")
    main += completed(71, "ALIGN (1)", "-", "bb/1") + completed(72, "PLOT", 1, "cc/1")
    main += f"Error executing process > 'ALIGN (1)'\nCommand error:\n  {OOM}Work dir:\n  /moved\n"
    logs = {"aa/1": OOM, "bb/1": OOM, "cc/1": "KeyError: 'a'\n", "dd/1": "Disk quota exceeded\n"}
    write(tmp_path, {f"work/{folder}/.command.log": log for folder, log in logs.items()})
    write(tmp_path, {".nextflow.log": main, "work/bb/1/.exitcode": "137"})

    diagnosis = diagnose(tmp_path / given)

    assert outcome(diagnosis) == [("ALIGN (1)", 137, "host-oom"), ("PLOT", 1, None)]
    assert [each.file for each in diagnosis.findings if each.signature == "host-oom"] == [
        f"{tmp_path}/work/bb/1/.command.log"
    ]
    assert [error.excerpt for error in diagnosis.last_errors.values()] == ["KeyError: 'a'"]


def error_in(rule, number, job, state):
    return (
        f"Error in rule {rule}:\n"
        f"    message: SLURM-job '{job}' failed, SLURM status is: '{state}'.\n"
        f"    jobid: {number}\n    log: logs/{rule}.log (check log file(s) for error details)\n"
        f"    external_jobid: {job}\n\n"
    )


def test_snakemake(tmp_path):
    errors = error_in("align", 1, 71, "FAILED") + error_in("sort", 2, 72, "TIMEOUT")
    main = f"Building DAG of jobs...\n{error_in('trim', 3, 70, 'FAILED')}Finished job 3.\n"
    files = {
        ".snakemake/log/2025-03-03T100000.snakemake.log": main + errors + errors,
        ".snakemake/slurm_logs/rule_align/a/71.log": OOM,
        "logs/align.log": "reading\n",
        "logs/trim.log": "Disk quota exceeded\n",
    }
    write(tmp_path, files)

    diagnosis = diagnose(tmp_path)

    assert outcome(diagnosis) == [("align", None, "host-oom"), ("sort", None, "time-limit")]
    assert [each.signature for each in diagnosis.findings] == ["host-oom", "time-limit"]


def test_a_job_needs_an_id_and_a_slurm(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)

    with pytest.raises(UsageError, match="such as 4711"):
        diagnose(job="--all")
    with pytest.raises(HostError, match="on a login node"):
        diagnose(job=7)


SNAKEFILE = """
rule all:
    input: "large", "broken"
rule large:
    output: "large"
    resources: mem_mb=300
    shell: "python3 -c 'bytes([1]) * (900 << 20)'"
rule broken:
    output: "broken"
    log: "logs/broken.log"
    shell: "python3 -c 'dict()[7]' 2> {log}"
"""


@pytest.mark.heavy
@pytest.mark.slurmfault_needs("memory")
@pytest.mark.slurmfault_site(pip=["snakemake==9.27.2", "snakemake-executor-plugin-slurm==2.8.0"])
def test_a_real_snakemake(fault_cluster, tmp_path):
    fault_cluster.write_text("run/Snakefile", SNAKEFILE)
    pace = "--seconds-between-status-checks 2 --slurm-init-seconds-before-status-checks 2"
    fault_cluster.run(f"cd run; snakemake --executor slurm -j 2 --keep-going {pace}", timeout=300)

    diagnosis = diagnose(fault_cluster.download("run", tmp_path))

    found = {task.name: task for task in diagnosis.tasks}
    assert (len(diagnosis.tasks), found["large"].cause.signature) == (2, "host-oom"), diagnosis
    assert (found["broken"].error.excerpt, found["broken"].exit_status) == ("KeyError: 7", 1)
