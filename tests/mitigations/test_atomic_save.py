import contextlib
import errno
import gzip
import io
import itertools
import mmap
import os
import pickle
import shutil
import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from slurmfault import faults
from slurmfault.mitigations import atomic_save


@pytest.mark.parametrize(
    ("content", "saved"),
    [
        (b"\x00\xff", b"\x00\xff"),
        ("größe", "größe".encode()),
        (lambda file: pickle.dump([1], file), pickle.dumps([1])),
    ],
    ids=["bytes", "text", "function"],
)
def test_saves_content_and_nothing_else(tmp_path, content, saved):
    atomic_save.save(tmp_path / "model", content)

    assert (tmp_path / "model").read_bytes() == saved
    assert os.listdir(tmp_path) == ["model"]


def test_keeps_the_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "model", tmp_path / "latest"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to("model")

    atomic_save.save(link, "new")

    assert link.is_symlink()
    assert target.read_text() == "new"
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "model")

    with pytest.raises(ValueError, match="a device, pipe or socket"):
        atomic_save.save(tmp_path / "model", "new")

    assert (tmp_path / "model").is_fifo()


def test_saves_under_the_longest_name(tmp_path):
    path = tmp_path / ("x" + "é" * 127)

    atomic_save.save(path, "new")

    assert path.read_text() == "new"


def test_an_interrupted_writer_leaves_the_old_file(tmp_path):
    def interrupted(file):
        file.write(b"half")
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")

    with pytest.raises(KeyboardInterrupt):
        atomic_save.save(tmp_path / "model", interrupted)

    assert (tmp_path / "model").read_text() == "old"
    assert os.listdir(tmp_path) == ["model"]


def test_the_data_is_synced_before_the_rename_and_the_directory_after(tmp_path, monkeypatch):
    path = tmp_path / "model"
    synced = []

    def record(descriptor):
        status = os.fstat(descriptor)
        what = "directory" if stat.S_ISDIR(status.st_mode) else f"{status.st_size} bytes"
        synced.append((what, path.exists()))

    monkeypatch.setattr(os, "fsync", record)

    atomic_save.save(path, "new")

    assert synced == [("3 bytes", False), ("directory", True)]


def test_an_error_at_close_is_retried_even_after_a_good_fsync(tmp_path, monkeypatch):
    errors = [OSError(errno.EIO, os.strerror(errno.EIO))]

    class FailsOnceAtClose(io.FileIO):
        def close(self):
            super().close()
            if errors:
                assert not (tmp_path / "model").exists()
                raise errors.pop()

    monkeypatch.setattr(atomic_save, "open", FailsOnceAtClose, raising=False)

    atomic_save.save(tmp_path / "model", "new", delay=0)

    assert not errors
    assert (tmp_path / "model").read_text() == "new"


def test_pauses_double_and_stop_with_the_attempts(tmp_path, monkeypatch):
    def failing(file):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    pauses = []
    monkeypatch.setattr(atomic_save.time, "sleep", pauses.append)

    with pytest.raises(OSError, match="Input/output error"):
        atomic_save.save(tmp_path / "model", failing, attempts=4, delay=10)

    assert pauses == [10, 20, 30]


def test_refuses_to_make_no_attempt(tmp_path):
    with pytest.raises(ValueError, match="attempts must be 1 or more"):
        atomic_save.save(tmp_path / "model", "new", attempts=0)


def with_a_text_wrapper_that_closes(file):
    with io.TextIOWrapper(file) as text:
        text.write("abcd")


def with_seeks(file):
    file.writelines([b"xx", b"cd", b"too much"])
    file.seek(0)
    file.write(b"ab")
    file.truncate(4)


def with_the_descriptor_part_way(file):
    file.write(b"xbc and too much")
    file.seek(3)
    os.write(file.fileno(), b"d")
    file.truncate(4)
    file.seek(0)
    file.write(b"a")
    file.flush()
    os.fsync(file.fileno())


def with_a_descriptor_that_it_closes(file):
    with open(file.fileno(), "wb") as again:
        again.write(b"abcd")


def with_a_mapping(file):
    file.truncate(4)
    with mmap.mmap(file.fileno(), 4) as mapped:
        mapped[:] = b"abcd"


def with_a_child(file):
    subprocess.run(["printf", "abcd"], stdout=file, check=True)


def with_the_name(file):
    Path(file.name).write_bytes(b"abcd")


def with_the_name_and_then_the_descriptor(file):
    with_the_name(file)
    os.fsync(file.fileno())


@pytest.mark.parametrize("in_place", [False, True], ids=["scratch", "in place"])
@pytest.mark.parametrize("write", [f for name, f in globals().items() if name.startswith("with_")])
def test_a_function_may_use_the_file_as_it_likes(tmp_path, write, in_place):
    descriptors = os.listdir("/dev/fd")

    atomic_save.save(tmp_path / "model", write, scratch=False if in_place else tmp_path)

    assert (tmp_path / "model").read_bytes() == b"abcd"
    assert os.listdir(tmp_path) == ["model"]
    assert len(os.listdir("/dev/fd")) <= len(descriptors)


@pytest.mark.parametrize("op", ["write", "close"])
def test_archives_are_whole_after_an_error(fault_fs, op):
    data = os.urandom(100_000)

    def write(file):
        with zipfile.ZipFile(file, "w") as archive, archive.open("a.gz", "w") as member:
            member.write(gzip.compress(data))

    fault_fs.inject(faults.FileError("EIO", op=op, nth=1))

    atomic_save.save("model", write, delay=0)

    with zipfile.ZipFile("model") as archive:
        assert gzip.decompress(archive.read("a.gz")) == data


def test_the_write_error_is_raised_and_not_what_the_function_made_of_it(fault_fs):
    def write(file):
        with contextlib.suppress(OSError):
            file.write(bytes(100_000))
        raise RuntimeError("unexpected position")

    fault_fs.inject(faults.FileError("ENOSPC", op="write"))

    with pytest.raises(OSError, match="No space left"):
        atomic_save.save("model", write)


@pytest.mark.parametrize("save", [atomic_save.save, atomic_save.save_path, atomic_save.save_folder])
def test_the_functions_own_error_is_raised_at_once(tmp_path, save, caplog):
    with pytest.raises(ZeroDivisionError):
        save(tmp_path / "model", lambda _: 1 / 0)

    assert not caplog.records


def test_a_link_survives_an_error_at_any_look_up(fault_fs):
    Path("model").write_text("old")
    os.symlink("model", "link")
    injection = fault_fs.inject(faults.FileError("EIO", op="stat", times=3))

    atomic_save.save("link", "new", delay=0)

    injection.heal()
    assert Path("model").read_text() == "new"


def test_a_private_file_stays_private_where_chmod_is_refused(fault_fs):
    fault_fs.fs.create_file("model", st_mode=stat.S_IFREG | 0o600)
    fault_fs.inject(faults.FileError("EPERM", op="chmod"))

    atomic_save.save("model", "new")

    assert stat.S_IMODE(os.stat("model").st_mode) == 0o600


@pytest.mark.parametrize("scratch", [None, False, "/no/such/folder"])
@pytest.mark.parametrize("suffix", ["", ".npy"])
def test_a_path_has_the_same_name_and_may_gain_a_suffix(tmp_path, scratch, suffix):
    model = tmp_path / "model.h5"
    model.touch(0o640)

    atomic_save.save_path(
        model, lambda path: Path(f"{path}{suffix}").write_text(path.name), scratch=scratch
    )

    assert model.read_text() == "model.h5"
    assert stat.S_IMODE(model.stat().st_mode) == 0o640
    assert os.listdir(tmp_path) == ["model.h5"]


@pytest.mark.parametrize(
    "write",
    [lambda path: None, Path.mkdir, lambda path: (path.touch(), path.with_name("more").touch())],
    ids=["nothing", "a folder", "two files"],
)
def test_anything_but_one_file_at_the_path_is_refused(tmp_path, write):
    (tmp_path / "model").write_text("old")

    with pytest.raises(ValueError, match=r"must write one file.*Use save_folder"):
        atomic_save.save_path(tmp_path / "model", write)

    assert (tmp_path / "model").read_text() == "old"


def test_without_scratch_an_error_with_no_errno_is_retried(tmp_path):
    errors = [RuntimeError("NetCDF: HDF error")] * 3

    def write(path):
        if errors:
            raise errors.pop()
        path.write_text("new")

    with pytest.raises(RuntimeError, match="HDF error"):
        atomic_save.save_path(tmp_path / "model", write, scratch=False, delay=0, attempts=2)
    atomic_save.save_path(tmp_path / "model", write, scratch=False, delay=0, attempts=2)

    assert (tmp_path / "model").read_text() == "new"


def test_a_temporary_folder_on_the_same_filesystem_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic_save, "_filesystem_of", lambda folder: "ext4")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    atomic_save.save_path(tmp_path / "model", lambda path: path.write_text(str(path.parents[1])))

    assert (tmp_path / "model").read_text() == "/tmp"


def test_an_ignored_limit_on_file_size_is_noticed(tmp_path):
    code = (
        "import os, resource; from slurmfault.mitigations import atomic_save;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000));"
        "atomic_save.save('model', lambda file: os.write(file.fileno(), bytes(6_000_000)))"
    )

    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)

    assert b"File too large" in result.stderr.splitlines()[-1]
    assert os.listdir(tmp_path) == []


def shards(text):
    def write(folder):
        (folder / "optimizer").mkdir()
        for name in "model", "optimizer/state":
            (folder / name).write_text(text)
        (folder / "best").symlink_to("model")

    return write


def shards_in(folder):
    return {(folder / name).read_text() for name in ("model", "optimizer/state", "best")}


def test_the_last_folders_are_kept_and_other_files_left_alone(tmp_path):
    assert atomic_save.latest(tmp_path / "absent") is None
    (tmp_path / "notes").touch()
    assert atomic_save.latest(tmp_path) is None

    saved = [atomic_save.save_folder(tmp_path, shards(str(step))) for step in range(11)]

    assert atomic_save.latest(tmp_path) == saved[-1]
    assert shards_in(saved[-1]) == {"10"}
    assert sorted(os.listdir(tmp_path)) == [
        *(f".saved.v1.000000{number}.sha256.v1.json" for number in (10, 11)),
        *("notes", "saved.v1.00000010", "saved.v1.00000011"),
    ]


@pytest.mark.parametrize("scratch", [None, False])
def test_all_of_a_folder_is_synced_before_it_gets_its_number(tmp_path, monkeypatch, scratch):
    synced_early = set()

    def record(descriptor):
        if atomic_save.latest(tmp_path) is None:
            synced_early.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(os, "fsync", record)

    saved = atomic_save.save_folder(tmp_path, shards("new"), scratch=scratch)

    assert {path.stat().st_ino for path in [saved, *saved.rglob("*")]} <= synced_early


def test_an_error_is_not_taken_for_having_no_checkpoint(fault_fs):
    saved = atomic_save.save_folder("checkpoints", shards("old"))
    fault_fs.inject(faults.FileError("ESTALE", op="listdir", times=5))

    assert atomic_save.latest("checkpoints", delay=0) == saved


def test_an_empty_folder_does_not_displace_a_checkpoint(tmp_path):
    saved = atomic_save.save_folder(tmp_path, shards("old"))

    with pytest.raises(ValueError, match="left its folder empty"):
        atomic_save.save_folder(tmp_path, lambda folder: None, keep=1)

    assert atomic_save.latest(tmp_path) == saved


def is_killed_at(nth, action):
    """Run `action` in a child that dies before its Nth call into the os or io module."""
    calls = itertools.count(1)

    def count(_frame, event, function):
        owner = type(getattr(function, "__self__", None)).__module__
        is_io = event == "c_call" and {function.__module__, owner} & {"posix", "io", "_io"}
        if is_io and function is not os.fspath and next(calls) == nth:
            os._exit(9)

    child = os.fork()
    if child == 0:
        try:
            sys.setprofile(count)
            action()
            sys.setprofile(None)
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 9


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("in_place", [False, True], ids=["scratch", "in place"])
def test_a_folder_is_wholly_old_or_wholly_new_after_a_kill_at_any_operation(tmp_path, in_place):
    seen = []
    for nth in itertools.count(1):
        home = tmp_path / str(nth)

        def save(text, home=home):
            atomic_save.save_folder(home, shards(text), keep=1, scratch=not in_place and tmp_path)

        save("old")
        was_killed = is_killed_at(nth, lambda: save("new"))

        assert all(len(shards_in(folder)) == 1 for folder in home.glob("saved.*"))
        seen += shards_in(atomic_save.latest(home))
        if not was_killed:
            break

    assert [text for text, _ in itertools.groupby(seen)] == ["old", "new"]


@pytest.mark.parametrize("result", [b"new", "new", bytearray(b"new"), memoryview(b"new")], ids=type)
def test_what_a_function_returns_in_place_of_writing_is_saved(tmp_path, result):
    atomic_save.save(tmp_path / "model", lambda file: result)

    assert (tmp_path / "model").read_text() == "new"


def a_generator(file):
    yield b"new"


@pytest.mark.parametrize("write", [a_generator, lambda _: {"step": 1}, lambda _: io.BytesIO(b"1")])
def test_a_result_that_cannot_be_saved_leaves_the_old_file(tmp_path, write):
    (tmp_path / "model").write_text("old")

    with pytest.raises(TypeError, match="wrote nothing, and returned a"):
        atomic_save.save(tmp_path / "model", write)

    assert (tmp_path / "model").read_text() == "old"


def test_a_result_beside_what_was_written_is_ignored(tmp_path):
    atomic_save.save(tmp_path / "full", lambda file: (file.write(b"new"), file.seek(0)) and "done")
    atomic_save.save(tmp_path / "empty", lambda file: shutil.copy(os.devnull, file.name))

    assert [(tmp_path / name).read_text() for name in ("full", "empty")] == ["new", ""]


@pytest.mark.parametrize("scratch", [None, False])
def test_every_link_of_a_checkpoint_leads_where_it_did(tmp_path, scratch):
    home, vocabulary = tmp_path / "checkpoints", tmp_path / "vocabulary"
    vocabulary.write_text("words")
    first = atomic_save.save_folder(home, shards("frozen"))

    def write(folder):
        (folder / "sub").mkdir()
        (folder / "weights").write_text("new")
        for name, target in {
            "sub/absolute": folder / "weights",
            "chain": folder / "sub/absolute",
            "round": f"../{folder.name}/weights",
            "outside": vocabulary,
            "computed": os.path.relpath(vocabulary, folder),
            "literal": "../../vocabulary",
            "earlier": first / "model",
            "earlier_folder": f"../{first.name}/optimizer",
        }.items():
            (folder / name).symlink_to(target)

    saved = atomic_save.save_folder(home, write, scratch=scratch, keep=1)

    def texts(*names):
        return {(saved / name).read_text() for name in names}

    assert not first.exists()
    assert texts("sub/absolute", "chain", "round") == {"new"}
    assert texts("outside", "computed", "literal") == {"words"}
    assert texts("earlier", "earlier_folder/state") == {"frozen"}
    assert os.readlink(saved / "sub/absolute") == "../weights"


def test_a_folder_of_the_first_release_is_found_and_followed(tmp_path):
    (tmp_path / "saved.v1.00000007").mkdir()

    assert atomic_save.latest(tmp_path).name == "saved.v1.00000007"
    assert atomic_save.save_folder(tmp_path, shards("new")).name == "saved.v1.00000008"


def send_twice(monkeypatch, name):
    """As an NFS client does when the reply is lost. The second request gets a real error."""
    real = getattr(os, name)

    def twice(*arguments):
        real(*arguments)
        real(*arguments)

    monkeypatch.setattr(os, name, twice)


def test_a_request_that_nfs_sends_twice_is_no_failure(tmp_path, monkeypatch, caplog):
    for name in "rename", "replace":
        send_twice(monkeypatch, name)

    atomic_save.save(tmp_path / "a", "new", attempts=1)
    atomic_save.save_path(tmp_path / "b", lambda path: path.write_text("new"), attempts=1)
    for text in "old", "new":
        saved = atomic_save.save_folder(tmp_path / "c", shards(text), keep=1, attempts=1)

    assert {(tmp_path / name).read_text() for name in "ab"} | shards_in(saved) == {"new"}
    assert {*os.listdir(tmp_path / "c")} == {
        "saved.v1.00000002",
        ".saved.v1.00000002.sha256.v1.json",
    }
    assert "older save" not in caplog.text


def test_a_save_whose_file_has_vanished_is_made_again(tmp_path):
    (tmp_path / "model").write_text("old")
    vanish = [lambda name: None, os.unlink]

    def write(file):
        file.write(b"new")
        vanish.pop()(file.name)

    atomic_save.save(tmp_path / "model", write, delay=0)

    assert (tmp_path / "model").read_text() == "new"


def test_a_rename_that_was_not_done_is_a_failure(fault_fs):
    Path("model").write_text("old")
    fault_fs.inject(faults.FileError("ENOENT", op="rename"))

    with pytest.raises(FileNotFoundError):
        atomic_save.save("model", "new")


def test_a_temporary_folder_in_memory_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1")

    atomic_save.save_path(tmp_path / "model", lambda path: path.write_text(str(path)))

    assert not (tmp_path / "model").read_text().startswith("/dev/shm")
