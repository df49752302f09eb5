import contextlib
import errno
import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import pytest

from slurmfault import faults
from slurmfault.mitigations import stale_read


def test_gives_bytes_or_what_the_loader_makes(tmp_path):
    (tmp_path / "data").write_text("[1]")

    assert stale_read.read(tmp_path / "data") == b"[1]"
    assert stale_read.read(tmp_path / "data", json.load) == [1]


def test_a_file_that_was_never_there_fails_at_once(tmp_path, caplog):
    with pytest.raises(FileNotFoundError):
        stale_read.read(tmp_path / "data")

    assert not caplog.records


def test_outlasts_the_gap_between_removal_and_rewrite(tmp_path, monkeypatch):
    path = tmp_path / "data"
    path.write_text("old")

    def load(file):
        data = file.read()
        if data == b"old":
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return data

    during_pauses = iter([path.unlink, lambda: path.write_text("new")])
    monkeypatch.setattr(stale_read.time, "sleep", lambda seconds: next(during_pauses)())

    assert stale_read.read(path, load) == b"new"


def test_waits_for_a_file_in_a_directory_that_is_not_there_yet(tmp_path, monkeypatch):
    path = tmp_path / "results" / "data"
    during_pauses = [path.touch, path.parent.mkdir]
    monkeypatch.setattr(stale_read.time, "sleep", lambda seconds: during_pauses.pop()())

    stale_read.wait_for(path, timeout=60)

    assert not during_pauses


def test_waiting_ends_with_the_path_named(tmp_path):
    with pytest.raises(TimeoutError, match="data did not appear within 0 seconds"):
        stale_read.wait_for(tmp_path / "data", timeout=0)


def stop_at_an_error(file):
    data = b""
    with contextlib.suppress(OSError):
        for line in file:
            data += line
    return data


def test_a_loader_that_ignores_a_stale_handle_starts_over(fault_fs):
    Path("data").write_bytes(b"line\n" * 100_000)
    fault_fs.inject(faults.FileError("ESTALE", op="read", nth=2))

    assert stale_read.read("data", stop_at_an_error, delay=0) == b"line\n" * 100_000


def test_another_error_that_the_loader_ignores_is_raised(fault_fs):
    Path("data").write_bytes(b"line\n" * 100_000)
    fault_fs.inject(faults.FileError("EIO", op="read", nth=2))

    with pytest.raises(OSError, match="Input/output error"):
        stale_read.read("data", stop_at_an_error)


def test_zipfile_does_not_pass_a_stale_handle_off_as_a_bad_archive(fault_fs):
    with zipfile.ZipFile("data", "w") as archive:
        archive.writestr("a", "text")
    fault_fs.inject(faults.FileError("ESTALE", op="read", nth=1))

    assert stale_read.read("data", lambda file: zipfile.ZipFile(file).read("a"), delay=0) == b"text"


def test_a_file_that_is_really_bad_fails_at_once_with_the_loaders_error(tmp_path, caplog):
    (tmp_path / "data").write_text("short")

    with pytest.raises(zipfile.BadZipFile):
        stale_read.read(tmp_path / "data", zipfile.ZipFile)

    assert not caplog.records


def test_a_loader_that_fails_on_a_file_replaced_under_it_starts_over(tmp_path):
    def load_by_name(file):
        if Path(file.name).read_text() == "old":
            (tmp_path / "new").write_text("new")
            os.replace(tmp_path / "new", file.name)
            raise RuntimeError("NetCDF: HDF error")
        return Path(file.name).read_text()

    (tmp_path / "data").write_text("old")

    assert stale_read.read(tmp_path / "data", load_by_name, delay=0) == "new"


def test_loaders_may_peek_wrap_and_close_the_file(tmp_path):
    def load(file):
        first = pickle.load(file)
        with io.TextIOWrapper(file) as text:
            return first, text.read(), os.fstat(file.fileno()).st_nlink

    (tmp_path / "data").write_bytes(pickle.dumps([1]) + b"rest")

    assert stale_read.read(tmp_path / "data", load) == ([1], "rest", 1)
