"""Time `slurmfault diagnose` against `grep -ciE` on large logs: python benchmarks/diagnose.py"""

import argparse
import os
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

BLOCK_SIZE = 1_000_000
ROUNDS = 3
MOST_TIMES_GREP = 3
MOST_MEGABYTES = 150
DIAGNOSE = [sys.executable, "-m", "slurmfault", "diagnose", "--json"]
GREP = ["grep", "-ciE", "error|killed|stale|cancelled|memory"]
LAST_LINE = b"\nslurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n"

Line = Callable[[random.Random, int], str]


def progress(chance: random.Random, step: int) -> str:
    event = chance.choice(["loading batch from cache", "saving to /scratch/run", "accuracy rose"])
    clock = f"2025-03-01 12:{step // 60 % 60:02}:{step % 60:02}"
    return f"{clock} INFO [rank{step % 8}] step {step} loss={chance.random():.5f} lr=3e-4 {event}\n"


def one_in_five(*texts: str) -> Line:
    def line(chance: random.Random, step: int) -> str:
        name = "".join(chance.choices("abcdefghij", k=8))
        text = chance.choice(texts)
        return progress(chance, step) if step % 5 else text.format(step=step, name=name)

    return line


LOGS: dict[str, Line] = {
    "training log": progress,
    "after an early error": progress,
    "one enormous line": lambda chance, step: progress(chance, step).replace("\n", " "),
    "a flood of matches": one_in_five(
        "[rank3]: step {step} OSError: [Errno 116] Stale file handle: '/scratch/run/{name}.lock'\n"
    ),
    "a flood of look-alikes": one_in_five(
        "[rank3]: FileNotFoundError: [Errno 2] No such file or directory: '/proc/{step}/stat'\n"
    ),
    "a flood of four kinds": one_in_five(
        "[rank3]: FileNotFoundError: [Errno 2] No such file or directory: 'data/{name}.png'\n",
        "WARNING: sample {name} not found in the index, step {step} failed\n",
        "n4:81:90 [0] NCCL INFO lib{name}.so: cannot open shared object file\n",
        "request {step} for {name} timed out, trying the next partition\n",
    ),
    "colour on every line": lambda chance, step: f"\x1b[32m{progress(chance, step)[:-1]}\x1b[0m\n",
}


def write_log(path: Path, line: Line, megabytes: int, first: bytes) -> None:
    chance = random.Random(0)
    block = bytearray()
    step = 0
    while len(block) < BLOCK_SIZE:
        step += 1
        block += line(chance, step).encode()
    with path.open("wb") as stream:
        stream.write(first)
        for _ in range(megabytes):
            stream.write(block)
        stream.write(LAST_LINE)


def measure(command: list[str], expected: bytes) -> tuple[float, float]:
    """Return the CPU time in seconds, and the peak resident memory in MB."""
    # GNU grep stops at the first match if its output is /dev/null.
    with tempfile.TemporaryFile() as output:
        to_output = [(os.POSIX_SPAWN_DUP2, output.fileno(), 1)]
        child = os.posix_spawnp(command[0], command, os.environ, file_actions=to_output)
        _, status, usage = os.wait4(child, 0)
        output.seek(0)
        if status or expected not in output.read():
            raise SystemExit(f"{command} failed, or missed the log's last line")
    memory = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return usage.ru_utime + usage.ru_stime, memory


def compare(path: Path) -> tuple[float, float, float]:
    """Return grep's least time, our least time and our peak memory.

    The two take turns, so that a busy spell on the machine slows both.
    """
    rounds = [
        (measure([*GREP, str(path)], b"")[0], *measure([*DIAGNOSE, str(path)], b"host-oom"))
        for _ in range(ROUNDS)
    ]
    grep, ours, memory = zip(*rounds, strict=True)
    return min(grep), min(ours), max(memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument(
        "--check",
        action="store_true",
        help=f"fail above {MOST_TIMES_GREP} times grep, except on floods, or {MOST_MEGABYTES} MB",
    )
    args = parser.parse_args()
    over = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "job.out")
        path.write_bytes(LAST_LINE)
        print(f"start-up: {compare(path)[1]:.2f} s")
        print(f"{'log':<24}{'grep':>8}{'diagnose':>10}{'ratio':>7}{'memory':>9}")
        for name, line in LOGS.items():
            is_flood = "flood" in name  # each of its lines is judged, so it gets a hundredth
            first = b"conda: command not found\n" * ("early" in name)
            write_log(path, line, max(1, args.megabytes // (100 if is_flood else 1)), first)
            grep, ours, memory = compare(path)
            print(f"{name:<24}{grep:>6.2f} s{ours:>8.2f} s{ours / grep:>7.1f}{memory:>6.0f} MB")
            if (ours > MOST_TIMES_GREP * grep and not is_flood) or memory > MOST_MEGABYTES:
                over.append(name)
    if over and args.check:
        raise SystemExit(f"Too slow or too large on: {', '.join(over)}")


if __name__ == "__main__":
    main()
