"""From scripts to a site, with no cluster."""

import io
import subprocess
import tarfile

import pytest

from slurmfault import Check, Site, UsageError
from slurmfault._cluster import packing
from slurmfault._fitting import directives
from slurmfault._fitting.remedies import for_submission, remedies
from slurmfault._fitting.sbatch_wrapper import fewer_nodes, tasks_to_throttle
from slurmfault._fitting.stand_ins import program
from slurmfault._script import sbatch
from slurmfault._trials import folder
from slurmfault._trials.data import Data
from slurmfault._trials.paths import MAPPED


@pytest.fixture
def checked(tmp_path):
    def make(body, files=(), **options):
        for name, text in {"job.sbatch": f"#!/bin/bash\n{body}\n", **dict(files)}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return Check(tmp_path / "job.sbatch", **options)

    return make


def copied(check):
    with tarfile.open(fileobj=io.BytesIO(directives.packed(check._checker.folder))) as archive:
        return {m.name: archive.extractfile(m).read().decode() for m in archive if m.isfile()}


@pytest.mark.parametrize(
    ("directive", "field", "value"),
    [
        ("-p gpu,long", "partitions", ("normal", "gpu", "long")),
        ("--part=gpu  # the fast one", "partitions", ("normal", "gpu")),
        ("-ALab", "accounts", ("research", "lab")),
        ("-vAabc@h100#ours", "accounts", ("research", "abc@h100")),
        ("-p a\ndate\n#SBATCH -p b", "partitions", ("normal", "a")),
        ("-p a\nsbatch <<EOF\n#!/bin/sh\n#SBATCH -p b\nEOF", "partitions", ("normal", "a", "b")),
        ("-p a\n#PBS -q b", "partitions", ("normal", "b")),
        ("-p a\n#PBS -l nodes=3:ppn=64,walltime=1:00:00", "cpus", 64),
        ("--qos high", "qos", ("normal", "high")),
        ("-C '[rack1*2|ib]'", "features", ("rack1", "ib")),
        ("--gres=gpu:h100:8", "gpu_types", ("h100",)),
        ("--gres=gpu:8", "gpus", 8),
        ("--gpus=a100:12 --nodes=2", "gpus", 6),
        ("--gpus-per-task=1 --ntasks-per-node=6", "gpus", 6),
        ("--nodes=3-8", "nodes", 4),
        ("--nodes=64", "nodes", 3),
        ("--ntasks=1024", "nodes", 5),
        ("--account=<your_account>", "accounts", ("research",)),
        ("--ntasks=8 --tasks-per-node=4", "nodes", 3),
        ("--exclusive -n 4 -c 32", "cpus", 128),
        ("--mem=1T", "memory_mb", 1 << 20),
        ("--mem-per-cpu=64g -c 4", "memory_mb", 256 << 10),
        ("--account=....", "accounts", ("research",)),
        ("--account=lab:cpu", "accounts", ("research", "lab:cpu")),
        ("--mincpus=64", "cpus", 64),
        ("--gpus=4 --ntasks-per-gpu=16", "cpus", 64),
        ("--partition=$QUEUE", "partitions", ("normal",)),
    ],
)
def test_the_site_grows_to_take_a_directive(checked, directive, field, value):
    assert getattr(checked(f"#SBATCH {directive}")._checker.fit.site, field) == value


@pytest.mark.parametrize(
    ("options", "instead"),
    [
        (
            {"nodes": "64", "ntasks": "256", "gpus": "a100:128"},
            {"nodes": "2", "ntasks": "8", "gpus": "a100:4"},
        ),
        ({"ntasks": "4000", "ntasks-per-node": "40"}, {"nodes": "2", "ntasks": "80"}),
        ({"nodes": "16"}, {}),
    ],
)
def test_a_very_wide_job_gets_two_nodes_like_its_own(options, instead):
    assert fewer_nodes(options) == instead


def test_options_of_another_site_are_left_out_of_the_copy_and_listed(checked, tmp_path):
    check = checked("#SBATCH -w gpu17 --time=5\n#SBATCH --reservation=x")

    assert copied(check)["job.sbatch"].splitlines()[1:] == [
        "#SBATCH --time=5",
        "##SBATCH --reservation=x",
    ]
    assert check._checker.fit.adaptations == ["ignored -w gpu17", "ignored --reservation=x"]
    assert "-w gpu17" in (tmp_path / "job.sbatch").read_text()


@pytest.mark.parametrize("option", ["--nodes=", "--mem=<size>", "--account={{lab}}", "-p @QUEUE@"])
def test_a_placeholder_stays_in_the_copy_and_is_ignored_only_if_it_is_submitted(checked, option):
    check = checked(f"#SBATCH {option}")
    fitter = check._checker._inference

    assert copied(check)["job.sbatch"].splitlines()[1] == f"#SBATCH {option}"
    assert fitter.fit().adaptations == []

    fitter.learn([[*option.split(), "--time=1"]], "")

    assert fitter.fit().adaptations == [f"ignored {option}"]


def test_an_old_result_is_left_out_even_if_the_command_names_it(tmp_path):
    for name in ("job.sh", "out.txt"):
        (tmp_path / name).write_text("true\n")

    check = Check(["sbatch", "job.sh", "out.txt"], folder=tmp_path, results=["*"])

    assert list(copied(check)) == ["job.sh"]


def test_a_site_is_grown_unless_it_describes_itself(checked):
    plain, described = (Site(partitions={"own": table}) for table in ({}, {"MaxTime": "5"}))

    fits = [checked("#SBATCH -p gpu", site=site)._checker.fit for site in (plain, described)]

    assert [list(fit.site.partitions) for fit in fits] == [["own", "gpu"], ["own"]]
    assert "did not grow" in fits[1].adaptations[0]


def test_a_scripts_own_arguments_are_not_options():
    options, rest = sbatch.parse(["--requeue", "-N2", "--mem", "1G", "job.sh", "-p", "x"])

    assert [(o.name, o.value) for o in options] == [("requeue", ""), ("nodes", "2"), ("mem", "1G")]
    assert rest == ["job.sh", "-p", "x"]


@pytest.mark.parametrize(
    ("body", "adaptation"),
    [
        ("module load gcc/12 \\\n  openmpi", "a stand-in for the module openmpi gives only python"),
        ("V=12\nml cuda/$V", "a stand-in for the module cuda/12 gives only python"),
        ('echo "run #1"; module load cuda', "a stand-in for the module cuda gives only python"),
        ("sbatch <<EOF\nml fftw\nEOF", "a stand-in for the module fftw gives only python"),
        ("source ~/.bashrc", "an empty file stands in for ~/.bashrc"),
        (". venv/bin/activate", "an empty file stands in for venv/bin/activate"),
        ('eval "$(conda shell.bash hook)"', "these commands do nothing: conda"),
        ("/opt/envs/ml/bin/python x.py", "/opt/envs/ml/bin/python is the cluster's python3"),
        ("#SBATCH -o logs/%x/%j.out", "made the folder logs"),
        ('D=/lustre/$USER\ndate > "$D"/a/b.txt', "made the folder /lustre/user/a"),
        ("cd $HOME/thesis", "made ~/thesis a link to the copy of the folder"),
        ("cat /data/p/job.sbatch", "made /data/p a link to the copy of the folder"),
        ("#SBATCH --image a/b:1 -t 5", "ignored --image a/b:1"),
        ("#SBATCH --container-image a.sqsh", "ignored --container-image a.sqsh"),
        ("ibrun ./model", "a stand-in for ibrun starts its ranks with srun"),
        ("srun .venv/bin/python a.py", ".venv/bin/python is the cluster's python3"),
        ("ls ${SLURM_TMPDIR:-.}", "set SLURM_TMPDIR=/tmp"),
        ("ls $SCRATCH", "set SCRATCH=/scratch/user"),
        ("ls $CINECA_SCRATCH", "set CINECA_SCRATCH=/scratch/user"),
        ("cd $PBS_O_WORKDIR", "set PBS_O_WORKDIR=/shared/work"),
        ("#SBATCH -J fit -o %x/%j.out", "made the folder fit"),
        (
            "#SBATCH --gres=gpu:1,gpumem:20g",
            "ignored --gres=gpu:1,gpumem:20g, except for --gres=gpu:1",
        ),
        ("sbatch <<EOF\n#!/bin/csh -f\nEOF", "added the system package tcsh"),
        ("#SBATCH -N 64", "a job for 64 nodes runs on 2"),
        ("#SBATCH --gres=gpu:", "ignored --gres=gpu:, except for --gres=gpu"),
        ("#SBATCH -d afterok:8812345", "ignored -d afterok:8812345"),
        ("nvcc --version", "nvcc is only asked for its version, so it may be missing"),
        ("clear; date", "set TERM=xterm, as if the job were submitted from a terminal"),
        ("source loadenvs", "an empty file stands in for loadenvs"),
    ],
)
def test_what_a_script_expects_is_provided_and_listed(checked, body, adaptation):
    assert adaptation in checked(body)._checker.fit.adaptations


@pytest.mark.parametrize(
    "body",
    [
        "ls /usr/lib /tmp/x/y > /dev/null  # not /scratch/me/x",
        "curl https://example.org/a/b",
        'echo "${SCRATCH:-.}"',
        "module load python",
        "gmx --version\nsrun gmx mdrun",
        "#SBATCH --dependency=singleton",
        "ls $DATA/train",
        "#SBATCH --partiton=gpu --mail-type END",
    ],
)
def test_nothing_is_adapted_without_need(checked, body):
    assert checked(body)._checker.fit.adaptations == []


def test_a_folder_that_the_script_makes_is_not_made_for_it(checked):
    stand_ins = checked(
        "mkdir /scratch/me/run\ncd /scratch/me/run\n: > /scratch/me/run/a"
    )._checker.fit

    assert stand_ins.stand_ins.folders == {f"{MAPPED}/scratch/me"}
    assert list(stand_ins.stand_ins.links) == ["/scratch"]


def test_a_scratch_folder_that_files_are_staged_to_is_not_the_folder_itself(checked):
    stand_ins = checked(
        "cp $SLURM_SUBMIT_DIR/x /scratch/me/\ncd /scratch/me"
    )._checker.fit.stand_ins

    assert list(stand_ins.links) == ["/scratch"]


def test_a_path_with_the_folders_own_name_is_the_folder(checked, tmp_path):
    check = checked(f"ls /lustre/me/{tmp_path.name}/inputs")

    link = f"made /lustre/me/{tmp_path.name} a link to the copy of the folder"
    assert link in check._checker.fit.adaptations


def test_of_two_namesakes_the_one_that_is_copied_from_is_the_folder(checked, tmp_path):
    check = checked(f"rsync -a ~/src/{tmp_path.name} $SCRATCH\ncd $SCRATCH/{tmp_path.name}")

    links = check._checker.fit.stand_ins.links
    assert [path for path in links if links[path] == "/shared/work"] == [
        f"/shared/home/src/{tmp_path.name}"
    ]


def test_after_a_failure_a_variable_that_starts_a_path_and_is_never_set_gets_a_folder(checked):
    script = "read DIR; ls $DIR/a ${OPTIONAL}/b ${OPTIONAL:-.} $SLURM_SUBMIT_DIR/c > $LAB/out/d"
    fitter = checked(script)._checker._inference

    fitter.learn([], "job: line 2: /out/d: No such file or directory")

    stand_ins = fitter.fit().stand_ins
    assert stand_ins.variables == {"LAB": "/shared/home/lab"}
    assert "/shared/home/lab/out" in stand_ins.folders


def test_a_common_tool_that_a_failed_run_missed_is_installed(checked):
    fitter = checked("true")._checker._inference

    fitter.learn([], "line 2: g++: command not found\nline 3: ssh: command not found\nx: not found")

    assert (fitter.fit().site.apt, fitter.fit().site.ssh) == (("g++",), True)


@pytest.mark.parametrize(
    ("script", "is_whole"),
    [
        ("#SBATCH -N 2 --ntasks-per-node=4\nsrun -c 32 ./a", True),
        ("#SBATCH -n 8\nsrun -n 1 -c 8 ./a", False),
        ("#SBATCH -c 8\nsrun -c $SLURM_CPUS_PER_TASK ./a", False),
    ],
)
def test_nodes_are_whole_only_if_a_step_has_more_cpus_than_its_job(checked, script, is_whole):
    adaptations = checked(script)._checker.fit.adaptations

    assert any("whole nodes" in line for line in adaptations) == is_whole


def test_sh_becomes_bash_once_a_makefile_has_failed_under_dash(checked):
    fitter = checked("make run")._checker._inference
    assert "/bin/sh" not in fitter.fit().stand_ins.links

    fitter.learn([], "/bin/sh: 1: source: not found")

    assert fitter.fit().stand_ins.links["/bin/sh"] == "bash"


def test_paths_are_found_in_programs_that_the_script_leads_to(checked):
    files = {"a.py": "import b", "b.py": "open('/gpfs/me/x')", "unused.py": "open('/nfs/me/x')"}

    assert list(checked("python3 a.py", files)._checker.fit.stand_ins.links) == ["/gpfs"]


def test_a_failed_run_teaches_what_the_scripts_did_not_say(checked):
    fitter = checked("true")._checker._inference
    log = (
        'Lmod has detected the following error: The following module(s) are unknown: "fftw/3"\n'
        "FileNotFoundError: [Errno 2] No such file or directory: '/project/lab/out/a.npy'"
    )

    fitter.learn([["-p", "p1", "--time=1"]], log)

    assert fitter.fit().adaptations == [
        "added the partition p1",
        "a stand-in for the module fftw/3 gives only python",
        "put /project on the shared filesystem",
        "made the folder /project/lab/out",
    ]


def test_old_results_environments_and_exclusions_are_not_copied(checked):
    files = dict.fromkeys(["out/a", "venv/pyvenv.cfg", ".git/HEAD", "d/big.h5", "d/kept"], "x")

    check = checked("true", files, results=["out"], exclude=["*.h5"])

    assert list(copied(check)) == ["d/kept", "job.sbatch"]


def test_a_large_folder_is_refused_at_once_with_what_to_exclude(checked, tmp_path):
    (tmp_path / "data").mkdir()
    with open(tmp_path / "data/huge", "wb") as file:
        file.truncate(folder.MOST_BYTES + 1)

    with pytest.raises(UsageError, match=r"(?s)more than 200 MB.*--exclude data.*--data data"):
        checked("true")
    assert list(copied(checked("true", exclude=["data"]))) == ["job.sbatch"]
    assert list(copied(checked("true", data={"data": ""}))) == ["job.sbatch"]


def test_a_very_deep_folder_is_refused_with_what_to_exclude(checked, tmp_path):
    tmp_path.joinpath("deep", *"a" * packing.MOST_LEVELS).mkdir(parents=True)

    with pytest.raises(UsageError, match=r"(?s)more than 100 levels.*--exclude deep"):
        checked("true")
    assert list(copied(checked("true", exclude=["deep"]))) == ["job.sbatch"]


def test_an_endless_script_is_refused():
    with pytest.raises(UsageError, match="larger than the limit of 4 MB"):
        Check("/dev/zero")


def test_a_script_in_a_subfolder_is_submitted_from_where_its_files_are(tmp_path, monkeypatch):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/a.sbatch").write_text("#!/bin/sh\npython3 train.py\n")
    (tmp_path / "train.py").touch()
    monkeypatch.chdir(tmp_path)

    request = Check("jobs/a.sbatch")._checker.request

    assert (request.folder, request.command) == (tmp_path, ["sbatch", "jobs/a.sbatch"])


@pytest.mark.parametrize(
    ("array", "size"), [("1-300", 300), ("0-99:10,200%50", 11), ("1-300%2", 0), ("1-8", 0), ("", 0)]
)
def test_only_a_large_array_is_throttled(array, size):
    assert tasks_to_throttle(array) == size


@pytest.mark.parametrize(
    ("log", "option"),
    [
        ("job: line 3: gmx: command not found", "--conda gromacs"),
        ("error: execve(): vasp: No such file or directory", "--stand-in vasp=COMMAND"),
        ("ModuleNotFoundError: No module named 'sklearn.svm'", "--pip scikit-learn"),
        ("job: line 3: SEED: unbound variable", "--env SEED=VALUE"),
        ("cp: cannot stat '/data/a.bin': No such file or directory", "--map /data/a.bin=in/a.bin"),
        ("job: line 3: ./a.out: No such file or directory", "--stand-in ./a.out=COMMAND"),
        ("execve(): /opt/qe/pw: No such file or directory", "--stand-in /opt/qe/pw=COMMAND"),
        ('rsync: link_stat "/data/b" failed: No such file or directory', "--map /data=inputs"),
        ("job: line 3: ./run.sh: Permission denied", "chmod +x ./run.sh"),
        ("job: line 3: g++: command not found", "--apt g++"),
        ("job: line 3: cd: run1: No such file or directory", "--folder"),
        ("job: line 3: ../runs.txt: Permission denied", "--folder .. --"),
        ("cat: /data/b.bin: No such file or directory", "--map /data=inputs"),
    ],
)
def test_an_error_of_a_clean_run_names_the_option_to_add(log, option):
    (remedy,) = remedies(log, {"in/a.bin"})

    assert option in remedy


@pytest.mark.parametrize(
    ("script", "arguments", "advice"),
    [
        ("run $SLURM_ARRAY_TASK_ID", [], ["-- sbatch --array=1-2 job.sh"]),
        ("#SBATCH -a 1-3\nrun $SLURM_ARRAY_TASK_ID", [], []),
        ('name="$1"', [], ["-- sbatch job.sh ARGUMENT..."]),
        ('name="$1"', ["given"], []),
        ("awk '{print $1}' table", [], []),
    ],
)
def test_a_script_that_expects_more_of_its_submission_says_how(script, arguments, advice):
    found = for_submission(script, ["sbatch", "job.sh", *arguments])

    assert [line.partition("with: ")[2] for line in found] == advice


def test_data_is_packed_with_its_links_followed(checked, tmp_path):
    check = checked("true", {"set/deep/a": "one", "b": "two" * 200}, data={"/data/set": "set"})
    (tmp_path / "set/b").symlink_to("../b")
    (tmp_path / "set/deep/circle").symlink_to("..")
    (tmp_path / "set/dangling").symlink_to("absent")

    packed = b"".join(Data(check._checker.request)._archive())

    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        files = {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}
    assert files == {"0/b": b"two" * 200, "0/deep/a": b"one"}


@pytest.mark.parametrize(
    ("words", "status"), [("exec a.sif true", 0), ("pull a.sif", 0), ("a.sif true", 255)]
)
def test_the_stand_in_for_a_container_runtime_refuses_an_image_without_a_verb(words, status):
    text = program("container")

    done = subprocess.run(["bash", "-c", text, "runtime-stand-in", *words.split()])

    assert done.returncode == status


def test_a_script_that_tests_the_hosts_name_is_told_how_to_give_one():
    (advice,) = for_submission("case $(hostname) in cedar*) ;; esac", ["sbatch", "job.sh"])

    assert "--stand-in hostname=" in advice


@pytest.mark.parametrize(
    ("words", "started"),
    [
        ("--with-ft ulfm -np 2 true 1", "--ntasks=2 true 1"),
        ("--timeout 60 true", "true"),
        ("--tag-output true false", "true false"),
        ("--tag-output ./absent -i input", "./absent -i input"),
    ],
)
def test_the_stand_in_for_mpirun_finds_the_program_behind_unknown_options(words, started, tmp_path):
    (tmp_path / "srun").symlink_to("/bin/echo")
    text = program("mpirun")

    command = ["/bin/bash", "-c", text, "mpirun", *words.split()]
    printed = subprocess.check_output(command, env={"PATH": str(tmp_path)}, text=True)

    assert printed.partition("--overcommit ")[2].strip() == started


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ("#SBATCH -p plain -N 2\n#SBATCH hetjob\n#SBATCH -p fast -N 3 --gpus-per-node=4", []),
        ("#SBATCH -p plain\n#SBATCH packjob\n#SBATCH -p fast -N 3 --gpus-per-node=4", ["-N", "2"]),
        ("", ["-p", "plain", "-N2", ":", "-p", "fast", "-N3", "--gpus-per-node=4"]),
    ],
)
def test_each_part_of_a_heterogeneous_job_gets_its_partition_and_nodes(tmp_path, header, words):
    (tmp_path / "job.sh").write_text(f"#!/bin/bash\n{header}\nsrun true\n")

    site = Check(["sbatch", *words, "job.sh"], folder=tmp_path)._checker.fit.site

    assert {"plain", "fast"} <= set(site.partitions)
    assert (site.nodes, site.gpus) == (6, 4)
