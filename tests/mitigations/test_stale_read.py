import errno
import json
import os

import pytest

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
