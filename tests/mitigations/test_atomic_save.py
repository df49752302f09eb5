import errno
import io
import os
import pickle
import stat

import pytest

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
