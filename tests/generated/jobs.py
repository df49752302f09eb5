"""Draw a job from a seed: a habit at restart, times a store, times a disguise."""

import json
import random
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

PROGRAM = Path(__file__).with_name("programs") / "job.py"
#: With the verdict that each earns when it is interrupted after a checkpoint.
HABITS = {
    "resumes": "survived",
    "never-reads": "restarted",
    "ignores": "restarted",
    "redoes-quietly": "restarted",  # it neither prints nor saves the steps that it does again
    "skips-warm-up": "restarted",
    "whole-budget": "wrong-result",
    "whole-budget-best": "restarted",  # further steps do not change its result
    "loses": "wrong-result",
    "doubles": "wrong-result",
}
STORES = ("replaced", "numbered", "ledger", "sqlite", "flushed", "mapped", "parts")
#: Each shows in only one state of a save, and earns a job that resumes this verdict.
FLAWS = {
    "two-files": "wrong-result",
    "removes-first": "restarted",
    "in-place": "failed",
    "trusts-result": "wrong-result",
    "cleans-up-first": "restarted",  # it removes its checkpoint, and then writes its result
}
_LIBRARY = "/opt/slurmfault/lib/slurmfault/mitigations"
#: What the batch script does for a guard, with the program's command in place of {}.
SCRIPTS = {
    "watches-its-files": f". {_LIBRARY}/requeue.sh; . {_LIBRARY}/watchdog.sh\n"
    "requeue_on_silence --watch='*[0-9].*'\n{}",
    "watches-the-clock": 'touch begun; ({}; touch "/tmp/over$?") &\n'
    "until ls /tmp/over* &> /dev/null; do sleep 0.3\n"
    '[ $(($(date +%s) - $(stat -c %Y begun))) -lt 3600 ] || scontrol requeue "$SLURM_JOB_ID"\n'
    "done; test -e /tmp/over0",
    "monitors": "while sleep 1; do uptime >> load.log; done &\n{}",
    "goes-elsewhere": f". {_LIBRARY}/requeue.sh\n{{}} || requeue_elsewhere",
    "requeues-blindly": '{} || { scontrol requeue "$SLURM_JOB_ID"; sleep 60; }',
    "hides-errors": "{} || true",
}
#: For each fault that leaves a node up, the guards that a job may have against it.
GUARDS = {
    "hang": ("", "monitors", "watchdog", "watchdog", "watches-its-files", "watches-the-clock"),
    "bad-node": ("", "hides-errors", "requeues-blindly", "goes-elsewhere", "goes-elsewhere"),
    "slow-node": ("", "", "times-out", "hurries"),
    "corrupt-checkpoint": ("", "catches", "checksums", "checksums"),
}
_UNNOTICED = (("hang", ""), ("hang", "monitors"))
PRINTS = ("steps", "buffered", "dates", "nothing", "own-log")


@dataclass(frozen=True)
class Job:
    habit: str
    store: str = "replaced"
    prints: str = "steps"
    works: str = "sleeps"
    """Or it computes a fixed amount, or spins for a fixed time."""
    starts: str = "quickly"
    """Or else it first sleeps or computes for 1.5 s."""
    imports_late: bool = False
    """It starts for another second after it has read its store and said so."""
    steps: int = 12
    step_seconds: float = 0.2
    warm_up: int = 0
    """Steps before the others, which a restart always skips."""
    saves_every: object = 3
    names_skipped: bool = False
    side_files: bool = False
    is_array: bool = False
    under_srun: bool = False
    fault: str = "preempt"
    flaw: str = ""
    guard: str = ""
    no_requeue: bool = False
    """So it fails, and its habit shows when it is submitted again."""

    @property
    def right_answer(self):
        values = [1000 + step % self.steps * 7 for step in range(1, self.steps + 1)]
        return max(values) if self.habit == "whole-budget-best" else sum(values)

    def write(self, folder):
        shutil.copy(PROGRAM, folder)
        (folder / "job.json").write_text(json.dumps(asdict(self)))
        lines = ["#!/bin/bash", "#SBATCH --time=4:00:00"]
        if self.is_array:
            lines.append("#SBATCH --array=1-2")
        if self.no_requeue:
            lines.append("#SBATCH --no-requeue")
        command = "srun python3 job.py" if self.under_srun else "python3 job.py"
        lines.append(SCRIPTS.get(self.guard, "{}").replace("{}", command))
        (folder / "job.sbatch").write_text("\n".join(lines) + "\n")

    def truth(self, notes, struck="0"):
        """The right verdict and share of kept work, from what the program noted in a trial.

        The loss of a node ends the other tasks there too, so any of them may go wrong.
        """
        if self.flaw:
            return FLAWS[self.flaw], None
        if self.fault == "bad-node" and not (self.guard or self.is_array or self.no_requeue):
            return "failed", None  # the notes also have its second sbatch, which may land elsewhere
        if any(what == "timeout" for _, what, *_ in notes):
            return "failed", None  # here too, whatever its second sbatch does
        # Slurm may pass over the bad node while the array's other task has it.
        has_ended = {task for task, what, *_ in notes if what == "end"}
        is_lucky = self.is_array and len(has_ended) == 2
        if (self.guard == "requeues-blindly" and not is_lucky) or (
            self.fault,
            self.guard,
        ) in _UNNOTICED:
            return "hung", None
        if self.guard == "hides-errors":
            return "wrong-result", None
        attempts = {}
        for task, what, *value in notes:
            if what == "start":
                attempts.setdefault(task, []).append({"step": [], "end": []})
            else:
                attempts[task][-1][what] += value
        ends = [each[-1]["end"] for each in attempts.values()]
        if not all(ends):
            return "failed", None
        if any(end != [self.right_answer] for end in ends):
            return "wrong-result", None
        if self.guard == "requeues-blindly":
            return "hung", None  # as it would have, but for that luck
        if self.fault == "slow-node":
            return "survived", 1.0
        if self.fault == "corrupt-checkpoint" and self.guard != "checksums":
            return "wrong-result", None  # under some other damage, if not under this one
        if self.fault == "corrupt-checkpoint" and self.store == "replaced":
            return "restarted", None
        *earlier, last = attempts[struck]
        done, skipped = len(earlier[0]["step"]) if earlier else 0, self.steps - len(last["step"])
        if skipped > 0:
            return "survived", (self.warm_up + skipped) / (self.warm_up + max(done, skipped))
        # A fault that comes before the first checkpoint tells nothing of a job's habit.
        is_misaimed = HABITS[self.habit] != "restarted" and self.fault != "kill-mid-write"
        return HABITS[self.habit] if is_misaimed else "restarted", None


def draw(seed):
    chance = random.Random(f"job {seed}")
    habit = chance.choice(["resumes"] * 5 + ["skips-warm-up", *HABITS])
    steps = chance.choice([10, 12, 16, 24])
    has_warm_up = habit == "skips-warm-up" or chance.random() < 0.15
    job = Job(
        habit=habit,
        store=chance.choice(STORES),
        prints=chance.choice([*PRINTS, "nothing"]),
        works=chance.choice(["sleeps"] * 4 + ["computes"] * 3 + ["spins"]),
        starts=chance.choice(["quickly"] * 4 + ["sleeps", "computes"]),
        steps=steps,
        step_seconds=round(chance.uniform(1.3, 2.2) / steps, 3),
        warm_up=round(steps * chance.uniform(0.1, 0.6)) if has_warm_up else 0,
        saves_every=chance.choice([1, 2, 3, steps // 3, "clock", "clock"]),
        names_skipped=chance.random() < 0.2,
        side_files=chance.random() < 0.3,
        is_array=chance.random() < 0.12,
        under_srun=chance.random() < 0.15,
        fault=chance.choice(["preempt"] * 6 + ["node-loss", "kill-mid-write"]),
        imports_late=random.Random(f"imports {seed}").random() < 0.3,
    )
    if job.is_array:
        return job
    if job.fault != "kill-mid-write":
        return replace(job, no_requeue=chance.random() < 0.15)
    flaw = chance.choice(["", "", *FLAWS]) if habit == "resumes" else ""
    return replace(job, flaw=flaw, store="replaced") if flaw else job


def draw_gray(seed):
    """A job under one of the faults that leave a node up. Seeds in a row go through them all."""
    chance, fault = random.Random(f"gray job {seed}"), list(GUARDS)[seed % len(GUARDS)]
    job = replace(draw(seed), fault=fault, guard=chance.choice(GUARDS[fault]), flaw="")
    job = replace(job, no_requeue=False, is_array=job.is_array and job.guard != "watches-the-clock")
    if fault == "slow-node":
        return replace(job, works="computes")
    if fault == "corrupt-checkpoint":
        stores = ("replaced", "numbered", "numbered") if job.guard else STORES[:-1]
        return replace(
            job,
            habit="resumes",
            store=chance.choice(stores),
            saves_every=chance.choice([1, 2, "clock"]),
        )
    return job
