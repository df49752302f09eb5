"""Checks of the control protocol, each on a mount of its own.

Usage, as root: protocol.py [NAME]. Without a name it runs them all, and prints the results as JSON.
"""

import ctypes
import errno
import fcntl
import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import calls
from private_mount import PATIENCE, Mount, command, wait_until

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def carry_on(event):
    return {}


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE)


def errno_of(function, *arguments):
    try:
        function(*arguments)
    except OSError as failure:
        return failure.errno
    return 0


@check
def each_system_call_is_one_event(mount):
    for name in calls.CALLS:
        op, path = name.split("-")[0], mount / name
        calls.prepare(name, path)
        mount.watch({"ops": [op]}, {"ops": [op], "path": ".*"}, answer_with=carry_on)
        assert calls.make(name, path) == (errno.ENOENT if "missing" in name else 0), name
        assert [(each["op"], each["path"]) for each in mount.seen] == [(op, str(path))], mount.seen
        assert mount.seen[0]["pid"] == threading.get_native_id()


@check
def call_on_an_outdated_name_is_one_event(mount):
    for removal in (os.unlink, lambda path: os.unlink(mount.backing / path.name)):
        calls.prepare("open", mount / "file")
        removal(mount / "file")
        mount.watch({"ops": ["open"]}, answer_with=carry_on)
        assert calls.make("open", mount / "file") == errno.ENOENT
        assert len(mount.seen) == 1, mount.seen


@check
def every_errno_reaches_every_call_as_itself(mount):
    changed = {}
    for name in calls.CALLS:
        path = mount / name
        calls.prepare(name, path)
        for number in errno.errorcode:
            mount.watch({"ops": [name.split("-")[0]]}, answer_with=lambda _, n=number: {"errno": n})
            result = calls.make(name, path)
            if result != number:
                changed[name, errno.errorcode[number]] = errno.errorcode.get(result, result)
            # The C library answers ENOSYS from statx with a second system call.
            if not (number == errno.ENOSYS and name.startswith("stat")):
                assert len(mount.seen) == 1, (name, number, mount.seen)
        mount.do("release")
        assert calls.make(name, path) == (errno.ENOENT if "missing" in name else 0), name
    assert changed == {
        ("close", "ENOSYS"): errno.errorcode[errno.EOPNOTSUPP],
        ("fsync", "ENOSYS"): errno.errorcode[errno.EOPNOTSUPP],
        ("lock", "EINTR"): "ENOLCK",
    }, changed


@check
def stat_is_not_reported_inside_other_calls(mount):
    (mount / "a/b").mkdir(parents=True)
    names = [name for name in calls.CALLS if not name.startswith("stat")]
    for name in names:
        calls.prepare(name, mount / f"a/b/{name}")
    mount.watch({"ops": ["stat"]}, answer_with=carry_on)
    for name in names:
        calls.make(name, mount / f"a/b/{name}")
    assert mount.seen == []


@check
def caches_hide_no_stat_or_read(mount):
    path = mount / "file"
    path.write_bytes(b"0123456789")
    fd = os.open(path, os.O_RDONLY)
    assert os.read(fd, 2) == b"01"
    os.stat(path)
    mount.watch({"ops": ["read", "stat"], "path": ".*/file"}, answer_with=carry_on)
    assert (os.read(fd, 3), os.pread(fd, 4, 1)) == (b"234", b"1234")
    assert os.readv(fd, [bytearray(1), bytearray(2)]) == 3
    os.stat(path)
    os.stat(path)
    seen = [(each["op"], each.get("offset"), each.get("size")) for each in mount.seen]
    assert seen == [("read", 2, 3), ("read", 1, 4), ("read", 5, 3), *[("stat", None, None)] * 2]


@check
def sendfile_is_a_read(mount):
    (mount / "file").write_bytes(b"contents")
    mount.watch({"ops": ["read"]}, answer_with=lambda _: {"errno": errno.EREMOTEIO})
    with open(mount / "file") as source, tempfile.TemporaryFile() as copy:
        assert errno_of(os.sendfile, copy.fileno(), source.fileno(), 0, 8) == errno.EREMOTEIO
    assert len(mount.seen) == 1, mount.seen


@check
def writes_keep_their_sizes(mount):
    mount.watch({"ops": ["write"]}, answer_with=carry_on)
    modes = [os.O_WRONLY]
    if tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 6):
        modes.append(os.O_RDWR)
    for mode in modes:
        mount.seen.clear()
        fd = os.open(mount / f"file{mode}", mode | os.O_CREAT)
        for size in (100, 10_000, 300_000):
            os.write(fd, bytes(size))
        extents = [(each["offset"], each["size"]) for each in mount.seen]
        assert extents == [(0, 100), (100, 10_000), (10_100, 300_000)], extents
    with open(mount / "file1", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:2] = b"ok"
    assert (mount.backing / "file1").read_bytes()[:2] == b"ok"


@check
def keys_of_a_watch_are_anded(mount):
    mount.watch({"callers": ["tee"], "writing": True, "path": r".*\.log"}, answer_with=carry_on)
    script = "echo | tee a.log b.txt; echo > c.log; cat a.log; tee -a a.log < /dev/null"
    subprocess.run(script, shell=True, cwd=mount.path, check=True, stdout=subprocess.DEVNULL)
    seen = [(e["path"], e["comm"], e["creating"], e["truncating"]) for e in mount.seen]
    log = str(mount / "a.log")
    assert seen == [(log, "tee", True, True), (log, "tee", False, False)], seen
    mount.watch({"path": ".*/final", "ops": ["rename"]}, answer_with=carry_on)
    os.rename(log, mount / "final")
    assert [(each["path"], each["target"]) for each in mount.seen] == [(log, str(mount / "final"))]


@check
def close_is_reported_only_after_a_write(mount):
    mount.watch({"ops": ["close"]}, answer_with=carry_on)
    fd = os.open(mount / "file", os.O_WRONLY | os.O_CREAT)
    os.close(os.dup(fd))
    assert mount.seen == []
    os.write(fd, b"a")
    os.fsync(fd)
    os.close(os.dup(fd))
    os.close(fd)
    assert len(mount.seen) == 1
    write = "import os, sys; os.write(os.open(sys.argv[1], os.O_WRONLY), b'c')"
    assert python(write, mount / "file").wait(PATIENCE) == 0
    assert len(mount.seen) == 1, "a process that exits makes no close call"
    assert python(write + "; os.execv('/bin/true', ['true'])", mount / "file").wait(PATIENCE) == 0


@check
def failed_close_loses_what_was_added(mount):
    fd = os.open(mount / "file", os.O_WRONLY | os.O_CREAT)
    os.write(fd, b"safe")
    os.fsync(fd)
    os.write(fd, bytes(3 << 20))
    os.write(fd, b"more")
    mount.watch({"ops": ["close"]}, answer_with=lambda _: {"errno": errno.EDQUOT})
    assert errno_of(os.close, fd) == errno.EDQUOT
    assert (mount / "file").stat().st_size == 4
    assert (mount / "file").read_bytes() == (mount.backing / "file").read_bytes() == b"safe"


@check
def text_is_found_across_writes_once_stored(mount):
    record = mount.path.parent / "records/1/out"
    stored = []

    def answer(event):
        if event["phase"] == "after":
            stored.append((event["found"], event["log"], (mount.backing / "out").read_bytes()))
        return {"log": str(record)} if event["path"].endswith("out") else {}

    texts = [{"contains": text, "log": True} for text in ("step 3", "step 3", "é")]
    mount.watch({"writing": True}, *texts, answer_with=answer)
    (mount / "other").write_text("step 3")
    with open(mount / "out", "wb", buffering=0) as log:
        for piece in (b"s", b"tep", b" 3\n", b"x", "step 3 é step 3".encode()):
            log.write(piece)
    everything = "step 3\nxstep 3 é step 3".encode()
    assert stored == [
        (["step 3"], str(record), b"step 3\n"),
        (["step 3", "é", "step 3"], str(record), everything),
    ], stored
    mount.do("release")
    (mount / "out").write_text("the tag ended with the last close")
    assert record.read_bytes() == everything


@check
def record_keeps_its_start_and_its_end(mount):
    record = mount.path.parent / "record"
    mount.watch({"writing": True}, answer_with=lambda _: {"log": str(record)})
    (mount / "out").write_bytes(b"first" + bytes(40 << 20) + b"last")
    kept = record.read_bytes()
    assert (kept[:5], kept[-4:]) == (b"first", b"last")
    assert len(kept) <= 16 << 20


@check
def crash_keeps_only_the_prefix(mount):
    other = Mount(mount.path.parent, "other")
    mount.watch({"ops": ["write"], "path": ".*/save"})
    writer = python(
        "import fcntl, os, sys; os.chdir(sys.argv[1])\n"
        "lost = open('lost', 'wb', 0); fcntl.flock(lost, fcntl.LOCK_EX); lost.write(b'unflushed')\n"
        "save = open('save', 'wb', 0); save.write(b'early '); save.write(b'0123456789')",
        mount.path,
    )
    mount.do("answer", call=mount.next_event()["call"])
    call = mount.next_event()["call"]
    with open(other / "lost", "r+") as lost:
        assert errno_of(fcntl.flock, lost, fcntl.LOCK_EX | fcntl.LOCK_NB) == errno.EAGAIN
        mount.do("prefix", call=call, bytes=4)
        mount.do("crash")
        fcntl.flock(lost, fcntl.LOCK_EX | fcntl.LOCK_NB)
    mount.do("release")
    writer.wait(PATIENCE)
    assert ((mount / "save").read_text(), (mount / "lost").read_text()) == ("early 0123", "")
    (mount / "save").write_text("usable")
    assert (other / "save").read_text() == "usable"
    other.stop()


@check
def only_a_fatal_signal_ends_a_hold(mount):
    libc = ctypes.CDLL(None)
    ptrace_seize, ptrace_interrupt = 0x4206, 0x4207
    mount.watch({"ops": ["mkdir"]})
    code = "import os, signal, sys; signal.signal(signal.SIGUSR1, print); os.mkdir(sys.argv[1])"
    for fatal in (signal.SIGKILL, signal.SIGTERM, signal.SIGQUIT):
        caller = python(code, mount / "directory")
        call = mount.next_event()["call"]
        caller.send_signal(signal.SIGUSR1)
        if fatal == signal.SIGKILL:
            assert libc.ptrace(ptrace_seize, caller.pid, 0, 0) == 0
            assert libc.ptrace(ptrace_interrupt, caller.pid, 0, 0) == 0
        # The kernel has told the daemon of the signal once the caller's sleep is the deeper kind.
        wait_until(lambda pid=caller.pid: "D (disk" in Path(f"/proc/{pid}/status").read_text())
        os.statvfs(mount.path)
        mount.do("answer", call=10**6)
        assert not mount.has_event()
        caller.send_signal(fatal)
        assert mount.next_event() == {"event": "abandoned", "call": call}
        assert caller.wait(PATIENCE) == -fatal
    assert os.listdir(mount.backing) == []


@check
def other_calls_go_on_during_a_hold(mount):
    (mount / "slow").mkdir()
    (mount / "slow/old").touch()
    mount.watch({"path": ".*/slow/new"})
    caller = python("import sys; open(sys.argv[1], 'w')", mount / "slow/new")
    mount.next_event()
    (mount / "quick").write_text("served")
    (mount.backing / "slow/old").unlink()
    mount.do("drop_caches")
    assert caller.poll() is None
    mount.do("release")
    assert caller.wait(PATIENCE) == 0


@check
def drop_caches_shows_the_backing_directory(mount):
    (mount / "cwd").mkdir()
    os.chdir(mount / "cwd")
    for name in ("removed", "rewritten", "open"):
        Path(name).write_text("old")
        Path(name).stat()
    fd = os.open("open", os.O_RDONLY)
    assert (os.pread(fd, 9, 0), Path("made").exists()) == (b"old", False)
    (mount.backing / "cwd/removed").unlink()
    for name in ("made", "rewritten", "open"):
        (mount.backing / "cwd" / name).write_text("newer")
    mount.do("drop_caches")
    assert os.getcwd() == str(mount / "cwd")
    assert (Path("removed").exists(), Path("made").exists()) == (False, True)
    assert (Path("rewritten").stat().st_size, os.pread(fd, 9, 0)) == (5, b"newer")


@check
def capacity_is_shared_and_recounted(mount):
    one, two = (Mount(mount.path.parent, name, capacity=8 << 20) for name in ("one", "two"))

    def free_megabytes():
        status = os.statvfs(two.path)
        return round(status.f_bavail * status.f_frsize / (1 << 20))

    (one / "first").write_bytes(bytes(6 << 20))
    assert free_megabytes() == 2
    assert errno_of((two / "second").write_bytes, bytes(3 << 20)) == errno.ENOSPC
    assert errno_of(os.truncate, two / "second", 1 << 40) == errno.ENOSPC
    os.replace(two / "second", two / "first")
    (two / "first").write_bytes(b"")
    assert free_megabytes() == 8
    (mount.backing / "direct").write_bytes(bytes(5 << 20))
    for each in (one, two):
        each.do("drop_caches", recount=True)
    assert free_megabytes() == 3
    assert (one.stop(), two.stop()) == (0, 0)


@check
def bad_requests_get_an_error_and_change_nothing(mount):
    mount.watch({"ops": ["mkdir"]}, answer_with=carry_on)
    for do, fields, expected in [
        ("dance", {}, "cannot do 'dance'"),
        ("watch", {"watches": [{"ops": ["opne"]}]}, "unknown ops ['opne']"),
        ("watch", {"watches": [{"path": "("}]}, "not a regular expression"),
        ("watch", {"watches": [{"paths": "x"}]}, "no key 'paths'"),
        ("answer", {"call": 1, "errno": 600}, "at most 511"),
        ("answer", {"call": 1, "log": "relative"}, "absolute path"),
        ("prefix", {"call": 1, "bytes": 1}, "not a held write"),
    ]:
        assert expected in mount.ask(do, **fields)["error"]
    (mount / "directory").mkdir()
    assert len(mount.seen) == 1


@check
def failure_to_mount_is_one_line(mount):
    result = subprocess.run(command(mount.path.parent, "absent"), capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"cannot mount the shared filesystem at {mount.path.parent}/absent")


def run(name):
    with tempfile.TemporaryDirectory() as root:
        mount = Mount(Path(root), "mount")
        try:
            CHECKS[name](mount)
        finally:
            os.chdir("/")
            status = mount.stop()
        assert status == 0
        assert not os.path.ismount(mount.path)


def run_apart(name):
    result = subprocess.run([sys.executable, __file__, name], capture_output=True, text=True)
    return {"status": result.returncode, "stderr": result.stderr}


if __name__ == "__main__":
    if sys.argv[1:]:
        run(sys.argv[1])
    else:
        print(json.dumps({name: run_apart(name) for name in CHECKS}))
