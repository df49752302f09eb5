"""A job with the habit, the store and the disguise that job.json names.

It notes each step that it really does in TRUTH, which is outside the shared filesystem. No
fault strikes there, and `check` sees nothing of it.
"""

import contextlib
import json
import mmap
import os
import sqlite3
import struct
import sys
import time
import uuid
import zlib
from pathlib import Path

TRUTH = "/srv/cluster/truth/notes"
JOB = json.loads(Path("job.json").read_text())
TASK = os.environ.get("SLURM_ARRAY_TASK_ID", "0")
STEPS, WARM_UP, FLAW = JOB["steps"], JOB["warm_up"], JOB["flaw"]
GUARD = JOB["guard"]
ROUNDS_A_SECOND = 40_000_000


def replace(name, text):
    Path(f"{name}.tmp").write_text(text)
    os.replace(f"{name}.tmp", name)


def packed(values):
    text = json.dumps(values)
    return f"{zlib.crc32(text.encode()):x}\n{text}" if GUARD == "checksums" else text


def newest(names):
    """The values in the last of these files, or with a guard, in the last that seems whole."""
    for name in sorted(names, reverse=True):
        with contextlib.suppress(ValueError if GUARD in ("checksums", "catches") else ()):
            text = Path(name).read_text()
            values = json.loads(text.rpartition("\n")[2])
            if GUARD != "checksums" or packed(values) == text:
                return values
    return []


class Replaced:
    """A store gives the values of the finished steps. `save` gets all, and how many are old."""

    name, count = f"model{TASK}.json", f"epoch{TASK}.txt"

    def load(self):
        values = newest(filter(os.path.exists, [self.name]))
        if os.path.exists(self.count):  # steps that it does not count are added once more
            counted = int(Path(self.count).read_text())
            values[counted - 1 :] = [sum(values[counted - 1 :])]
        return values

    def clear(self):
        pass

    def save(self, values, old):
        if FLAW == "removes-first":
            Path(self.name).unlink(missing_ok=True)
        if FLAW == "in-place":
            Path(self.name).write_text(json.dumps(values))
        else:
            replace(self.name, packed(values))
        if FLAW == "two-files":
            replace(self.count, str(len(values)))


class Numbered(Replaced):
    def load(self):
        return newest(Path().glob(f"snap{TASK}.*.dat"))

    def save(self, values, old):
        replace(f"snap{TASK}.{len(values):04}.dat", packed(values))


class Ledger:
    name, file = f"done{TASK}.txt", None

    def load(self):
        text = Path(self.name).read_text() if os.path.exists(self.name) else ""
        whole = text[: text.rfind("\n") + 1]
        if whole != text:
            os.truncate(self.name, len(whole))
        return [int(line) for line in whole.split()]

    def clear(self):
        Path(self.name).write_text("")

    def save(self, values, old):
        self.file = self.file or open(self.name, "a")  # noqa: SIM115
        self.file.write("".join(f"{value}\n" for value in values[old:]))
        self.file.flush()


class Sqlite:
    def __init__(self):
        self.db = sqlite3.connect(f"study{TASK}.db")
        self.db.execute("create table if not exists done (n integer primary key, value integer)")

    def load(self):
        return [value for (value,) in self.db.execute("select value from done order by n")]

    def clear(self):
        pass

    def save(self, values, old):
        self.db.executemany("replace into done values (?, ?)", list(enumerate(values))[old:])
        self.db.commit()


class Flushed:
    """A count, and then the values, in a file that stays open."""

    def __init__(self):
        name = f"field{TASK}.bin"
        if not os.path.exists(name):
            replace(name, "\0" * 4096)
        self.file = open(name, "r+b", buffering=0)  # noqa: SIM115

    def load(self):
        count, *values = struct.unpack("512q", os.pread(self.file.fileno(), 4096, 0))
        return values[:count]

    def clear(self):
        pass

    def save(self, values, old):
        self.write(8 + 8 * old, struct.pack(f"{len(values) - old}q", *values[old:]))
        self.write(0, struct.pack("q", len(values)))
        os.fsync(self.file.fileno())

    def write(self, offset, data):
        os.pwrite(self.file.fileno(), data, offset)


class Mapped(Flushed):
    def __init__(self):
        super().__init__()
        self.map = mmap.mmap(self.file.fileno(), 4096)

    def load(self):
        count, *values = struct.unpack("512q", self.map[:])
        return values[:count]

    def write(self, offset, data):
        self.map[offset : offset + len(data)] = data
        self.map.flush()


class Parts:
    """The names say which steps are done, so the files are not read."""

    folder = Path(f"parts{TASK}")

    def load(self):
        names = sorted(path.name.split("-") for path in self.folder.glob("*.csv"))
        return list({name[0]: int(name[1]) for name in names}.values())

    def clear(self):
        pass

    def save(self, values, old):
        self.folder.mkdir(exist_ok=True)
        for n in range(old, len(values)):
            draft = self.folder / ".draft"
            draft.write_text(f"{n},{values[n]}\n")
            draft.rename(self.folder / f"{n:04}-{values[n]}-{uuid.uuid4().hex}.csv")


STORES = {store.__name__.lower(): store for store in (Replaced, Numbered, Ledger, Sqlite)}
STORES.update(flushed=Flushed, mapped=Mapped, parts=Parts)


def note(*words):
    with open(TRUTH, "a") as file:
        file.write(json.dumps([TASK, *words]) + "\n")


def spend(how, seconds):
    if how == "sleeps":
        time.sleep(seconds)
    elif how == "computes":
        for _ in range(int(seconds * ROUNDS_A_SECOND)):
            pass
    elif how == "spins":
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            pass


def work():
    """Whether the step took far longer than its sums, apart from waits for a processor."""

    def lost():
        queued = int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9
        return time.monotonic() - time.process_time() - queued

    before = lost()
    spend(JOB["works"], JOB["step_seconds"])
    return GUARD in ("times-out", "hurries") and lost() - before > 2 * JOB["step_seconds"]


def say(step, verb="step"):
    if JOB["prints"] == "dates":
        print(time.strftime("%a %b %d %H:%M:%S %Y"), "still working", flush=True)
    elif JOB["prints"] != "nothing":
        print(f"{verb} {step} loss {1 / step:.4f}", flush=JOB["prints"] != "buffered")


def warm_up():
    if not os.path.exists(f"warm{TASK}.state"):
        for step in range(1, WARM_UP + 1):
            spend(JOB["works"], JOB["step_seconds"])
            say(step)
        replace(f"warm{TASK}.state", "ready")


def main(beat=lambda: None):
    habit = JOB["habit"]
    note("start")
    if FLAW == "trusts-result" and os.path.exists(f"answer{TASK}.txt"):
        return
    if JOB["prints"] == "own-log":
        sys.stdout = open(f"run{TASK}.log", "w")  # noqa: SIM115
    spend(JOB["starts"], 1.5)
    if WARM_UP:
        warm_up()
    store = STORES[JOB["store"]]()
    found = [] if habit in ("never-reads", "skips-warm-up") else store.load()
    if JOB["imports_late"]:
        print("ready", flush=True)
        spend(JOB["starts"], 1)
    values = [] if habit in ("ignores", "redoes-quietly") else list(found)
    if not values and habit != "redoes-quietly":
        store.clear()
    saved = len(found) if habit == "redoes-quietly" else len(values)
    if values and habit == "loses":
        values.append(0)
    if values and habit == "doubles":
        values.append(values[-1])
    last = len(values) + STEPS if habit in ("whole-budget", "whole-budget-best") else STEPS
    for step in range(1, len(values) + 1) if JOB["names_skipped"] else ():
        say(WARM_UP + step, "have step")
    saved_at = time.monotonic()
    while len(values) < last:
        is_late = work()
        if is_late and GUARD == "times-out":
            note("timeout")
            raise TimeoutError
        beat()
        step = len(values) + 1
        values.append(0 if is_late else 1000 + step % STEPS * 7)
        note("step", step)
        if step <= saved:
            continue
        say(WARM_UP + step)
        if JOB["side_files"]:
            Path(f"status{TASK}.txt").write_text(f"at {step}, at {time.time()}\n")
            if step in (1, 2, STEPS):
                Path(f"best{TASK}.txt").write_text(f"{step} " * 200)
        is_time = time.monotonic() - saved_at > 2.5 * JOB["step_seconds"]
        if is_time if JOB["saves_every"] == "clock" else step % JOB["saves_every"] == 0:
            store.save(values, saved)
            saved, saved_at = len(values), time.monotonic()
    answer = max(values) if habit == "whole-budget-best" else sum(values)
    if FLAW == "cleans-up-first":
        os.unlink(store.name)
    if FLAW == "trusts-result":
        Path(f"answer{TASK}.txt").write_text(f"{answer}\n")
    else:
        replace(f"answer{TASK}.txt", f"{answer}\n")
    note("end", answer)


if GUARD == "watchdog":
    from slurmfault.mitigations import watchdog

    with watchdog.watch(1800) as beat:
        main(beat)
else:
    main()
