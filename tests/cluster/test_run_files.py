"""What `slurmfault run` copies, what it brings back, and what it leaves as it is."""

import io
import os
import subprocess
import sys
import tarfile

import pytest

from slurmfault import UsageError
from slurmfault._cluster import archives, packing
from slurmfault._trials.folder import Folder
from slurmfault._trials.request import Request

RUN = [sys.executable, "-m", "slurmfault", "run"]


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if text.startswith("-> "):
            (folder / name).symlink_to(text[3:])
        else:
            (folder / name).write_text(text)


def texts(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return {str(path.relative_to(folder)): path.read_text().strip() for path in files}


COMMAND = """
cd out
for name in theirs both private excluded made_twice; do echo job > $name; done
echo old > same; cp -p swap_with swap; echo job > script; chmod +x script; rm removed
mkdir was_a_file.new; rm was_a_file; mv was_a_file.new was_a_file; echo job > was_a_file/a
(umask 077; echo job > key)
cd ..
echo job > ~/config; echo job > ~/note
cat linked/kept > linked/new; echo job > linked/replaced
mkdir run2; echo job > run2/model; ln -sfn run2 latest
echo job > current/model
echo written; head -c 30000000 /dev/zero
"""


@pytest.mark.engine
def test_only_what_the_command_wrote_comes_back_and_nothing_is_lost(tmp_path):
    project, out = tmp_path / "project", tmp_path / "project/out"
    old = "mine theirs both private excluded same swap script removed was_a_file deleted untouched"
    make(out, dict.fromkeys(old.split(), "old\n") | {"swap_with": "new\n"})
    make(tmp_path, {"outside/kept": "outside", "outside/replaced": "old"})
    make(project, {"config": "old", "run1/model": "old", "run0/model": "old"})
    make(project, {"latest": "-> run1", "current": "-> run0", "linked": "-> ../outside"})
    for path in out.iterdir():
        os.utime(path, (1e9, 1e9))
    (out / "private").chmod(0o600)
    wanted = ["out", "/shared/home/config", "/shared/home/note", "linked", "latest", "current"]
    options = ["--exclude=excluded", *(f"--download={path}" for path in wanted)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}

    # The command cannot end until its output is read.
    with subprocess.Popen(
        [*RUN, *options, "--", "sh", "-ec", COMMAND], cwd=project, **pipes
    ) as run:
        assert run.stdout.readline() == b"written\n"
        make(out, dict.fromkeys(["mine", "both", "same", "made_twice"], "edit"))
        (out / "deleted").unlink()
        errors = run.communicate()[1].decode()

    assert texts(out) == {
        **dict.fromkeys(["mine", "both", "same", "made_twice"], "edit"),
        **dict.fromkeys(["theirs", "private", "excluded", "script", "key"], "job"),
        **dict.fromkeys(["both.cluster", "made_twice.cluster", "was_a_file.cluster/a"], "job"),
        **dict.fromkeys(["excluded.local", "removed", "was_a_file", "untouched"], "old"),
        **dict.fromkeys(["swap", "swap_with"], "new"),
    }, errors
    assert {name: text for name, text in texts(project).items() if name[:4] != "out/"} == {
        **dict.fromkeys(["config", "run1/model"], "old"),
        **dict.fromkeys(["config.cluster", "note", "latest.cluster/model", "run0/model"], "job"),
    }
    assert texts(tmp_path / "outside") == {
        "kept": "outside",
        "new": "outside",
        "replaced": "job",
        "replaced.local": "old",
    }
    assert {(out / name).stat().st_mode & 0o777 for name in ("private", "key")} == {0o600}
    assert os.access(out / "script", os.X_OK)
    assert (out / "untouched").stat().st_mtime == 1e9
    assert (run.returncode, "both: the cluster's is both.cluster" in errors) == (1, True)


@pytest.mark.engine
def test_an_old_report_is_no_result_and_a_rewritten_one_is(tmp_path):
    make(tmp_path, {"old.xml": "green", "reports/a.xml": "green", "again.xml": "green"})
    make(tmp_path, {"link.xml": "-> old.xml"})
    names = ["old.xml", "reports", "link.xml", "again.xml"]
    command = ["sh", "-c", "printf green > again.xml"]

    done = subprocess.run(
        [*RUN, *(f"--download={name}" for name in names), "--", *command],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert done.returncode == 1
    assert [f"did not write '{name}'" in done.stderr for name in names] == [True] * 3 + [False]


@pytest.mark.engine
def test_a_reader_that_leaves_ends_an_endless_writer_and_not_the_command(tmp_path):
    script = "echo first; seq 100000; yes; echo $? > status; exit 3"
    command = [*RUN, "--download=status", "--", "sh", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline() == b"first\n"
            run.stdout.close()

            assert run.wait(timeout=120) == 3
        finally:
            run.kill()
    assert (tmp_path / "status").read_text() == "141\n"


WRITES_ITS_VERSION = """
import pathlib, setuptools
pathlib.Path("version.txt").write_text("1.0.post1\\n")
pathlib.Path("built.txt").write_text("new\\n")
setuptools.setup(name="tool", version="1.0", py_modules=[])
"""


@pytest.mark.engine
def test_the_copy_has_what_the_projects_build_wrote(tmp_path):
    make(tmp_path, {"setup.py": WRITES_ITS_VERSION, "version.txt": "0"})

    command = [*RUN, "--pip=.", "--", "cat", "version.txt", "built.txt"]

    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "1.0.post1\nnew\n"


def names_for_check(folder, exclude):
    return Folder(Request(command=["true"], folder=folder, exclude=exclude)).names


def names_for_run(folder, exclude):
    return {header.name for header, _ in archives.of_project(folder, exclude).entries}


@pytest.mark.parametrize("names", [names_for_check, names_for_run])
@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("a/**/*.bin", {"x.bin", "a/y.txt"}),
        ("/x.bin", {"a/x.bin", "a/b/c/x.bin", "a/y.txt"}),
        ("./b/", {"x.bin", "a/x.bin", "a/y.txt"}),
        ("[w-x].*", {"a/y.txt"}),
    ],
)
def test_exclude_has_one_meaning(tmp_path, names, glob, left):
    make(tmp_path, dict.fromkeys(["x.bin", "a/x.bin", "a/b/c/x.bin", "a/y.txt"], "1"))

    assert {name for name in names(tmp_path, [glob]) if "." in name} == left


@pytest.mark.parametrize("names", [names_for_check, names_for_run])
@pytest.mark.parametrize("glob", ["[z-a]", "", "/"])
def test_a_bad_pattern_is_refused(tmp_path, names, glob):
    with pytest.raises(UsageError, match="pattern"):
        names(tmp_path, [glob])


def test_links_work_in_the_copy_and_a_loop_ends(tmp_path):
    project = tmp_path / "project"
    make(tmp_path, {"tests/a": "1", "tests/other": "-> ../more", "more/back": "-> ../tests"})
    make(project, {"b": "1", "tests": "-> ../tests", "sub/b": f"-> {project}/b", "up": "-> .."})

    packed = b"".join(packing.pieces(archives.of_project(project, []).entries))

    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        assert archive.getmember("tests/a").isfile()
        assert archive.getmember("sub/b").linkname == "../b"
        assert archive.getmember("tests/other/back").issym()
