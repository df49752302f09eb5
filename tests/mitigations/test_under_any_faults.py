"""Hypothesis drives the mitigations through sequences of file errors, in memory."""

import contextlib
import errno
import itertools
import os
from pathlib import Path
from unittest import mock

from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from slurmfault._plugin.fakefs import faulty_filesystem
from slurmfault.faults import FileError
from slurmfault.mitigations import atomic_save, run_once, stale_read

OLD = b"old " * 3000
NEW = [b"new " * 1500, b"and " * 1500, b"the end"]
ATTEMPTS = 4
SAVING = ["open", "stat", "chmod", "write", "fsync", "close", "rename", "unlink"]
TRANSIENT = sorted(errno.errorcode[number] for number in atomic_save.TRANSIENT)
# Python itself repeats a write that fails with EINTR, and takes EAGAIN to mean "not yet".
TRANSIENT = [name for name in TRANSIENT if name not in ("EINTR", "EAGAIN")]
PERMANENT = ["EDQUOT", "ENOSPC", "EPERM", "EROFS"]


def reproducibly(test):
    return seed(116)(settings(max_examples=150, deadline=None, database=None)(test))


def errors(errnos, ops, times):
    return st.builds(
        FileError,
        st.sampled_from(errnos),
        op=st.sampled_from(ops),
        nth=st.integers(1, 4),
        times=times,
    )


def under(faults, action):
    """Run `action` on a model file. Give its result or error, the hits, and the files left."""
    with faulty_filesystem() as fault_fs:
        Path("model").write_bytes(OLD)
        injections = [fault_fs.inject(fault, required=False) for fault in faults]
        try:
            result = action(fault_fs)
        except OSError as error:
            result = error
        for injection in injections:
            injection.heal()
        files = {name: Path(name).read_bytes() for name in os.listdir()}
        return result, [injection.hits for injection in injections], files


class Saver:
    """Saves in pieces, ignores errors, and notes what a crash between pieces would leave."""

    def __init__(self):
        self.attempts = 0
        self.seen = set()

    def __call__(self, fault_fs):
        def write(file):
            self.attempts += 1
            for piece in NEW:
                with contextlib.suppress(OSError):
                    file.write(piece)
                self.seen.add(fault_fs.fs.get_object("model").byte_contents)

        atomic_save.save("model", write, attempts=ATTEMPTS, delay=0)


@reproducibly
@given(st.lists(errors(TRANSIENT + PERMANENT, SAVING, st.integers(1, 20)), max_size=5))
def test_a_saved_file_is_always_wholly_old_or_wholly_new(faults):
    saver = Saver()

    error, _, files = under(faults, saver)

    assert saver.seen | {files["model"]} <= {OLD, b"".join(NEW)}
    assert error or files["model"] == b"".join(NEW)
    assert saver.attempts <= ATTEMPTS
    assert list(files) == ["model"] or any(fault.op == "unlink" for fault in faults)


@reproducibly
@given(st.lists(errors(TRANSIENT, SAVING, st.just(1)), max_size=ATTEMPTS - 1))
def test_a_save_outlasts_fewer_transient_errors_than_it_has_attempts(faults):
    error, _, files = under(faults, Saver())

    assert error is None
    assert files["model"] == b"".join(NEW)


@reproducibly
@given(
    st.sampled_from(TRANSIENT + PERMANENT),
    st.sampled_from(["open", "chmod", "write", "fsync", "rename"]),
)
def test_an_error_that_persists_is_raised_and_only_a_transient_one_is_retried(name, op):
    assume((name, op) != ("EPERM", "chmod"))  # a filesystem that has no permissions
    saver = Saver()

    error, _, files = under([FileError(name, op=op)], saver)

    assert error.errno == getattr(errno, name)
    assert files == {"model": OLD}
    if op not in ("open", "chmod"):  # those fail before the writer is called
        assert saver.attempts == (1 if name in PERMANENT else ATTEMPTS)


@reproducibly
@given(st.lists(errors(["ESTALE", "EIO"], ["open", "read"], st.integers(1, 3)), max_size=3))
def test_a_read_gives_the_whole_file_or_has_a_reason_not_to(faults):
    def in_pieces(file):
        return b"".join(iter(lambda: file.read(5000), b""))

    result, hits, _ = under(
        faults, lambda _: stale_read.read("model", in_pieces, attempts=ATTEMPTS, delay=0)
    )

    met = [fault.errno for fault, count in zip(faults, hits, strict=True) for _ in range(count)]
    if "EIO" in met:
        assert (result.errno, met.count("EIO")) == (errno.EIO, 1)
    elif len(met) >= ATTEMPTS:
        assert (result.errno, len(met)) == (errno.ESTALE, ATTEMPTS)
    else:
        assert result == OLD


@reproducibly
@given(st.lists(errors(["EIO"], ["open", "lock", "read", "write", "fsync"], st.integers(1, 9))))
def test_no_task_goes_on_before_the_step_has_run_nor_repeats_a_recorded_one(faults):
    def tasks_in_turn(fault_fs):
        events = []
        for _ in range(6):
            try:
                run_once.run("once", lambda: events.append("ran"))
            except OSError:
                continue
            events.append("went on")
        return events

    with mock.patch.object(run_once, "_LOCK_INTERVAL", 0):
        events, _, _ = under(faults, tasks_in_turn)

    assert events[:1] != ["went on"]
    assert ("went on", "ran") not in itertools.pairwise(events)
