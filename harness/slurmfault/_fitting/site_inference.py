"""A site to suit a job, first from its scripts and then from what its clean runs show."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from slurmfault._fitting import directives, habits, resources
from slurmfault._fitting.sbatch_wrapper import (
    LIBRARY,
    MOST_TASKS_AT_ONCE,
    fewer_nodes,
    node_count,
    portable,
    tasks_to_throttle,
)
from slurmfault._fitting.script_scan import ScriptScan, submissions_in
from slurmfault._fitting.site_paths import add_site_paths
from slurmfault._fitting.stand_ins import StandIns
from slurmfault._script import sbatch
from slurmfault._site.site import Site
from slurmfault._trials.folder import Folder
from slurmfault._trials.request import Request

#: Given to a job that asks for no limit, so that there is one to reach.
DEFAULT_TIME_LIMIT = "2-00:00:00"
_TASK_PROLOG = f"{LIBRARY}/task-prolog"
_EMPTY_ROOT = re.compile("No such file|Permission denied|unbound variable")
_OF_GPUS = re.compile(r"\b(CUDA|NCCL|NVML|NVIDIA)\b|torch\.cuda")


@dataclass(frozen=True)
class FittedSite:
    site: Site
    stand_ins: StandIns
    adaptations: Sequence[str] = field(compare=False)


class SiteInference:
    def __init__(self, request: Request, folder: Folder, site: Site | None) -> None:
        self._request = request
        self._folder = folder
        self._base = request.software_on(site)
        self.scan = self._scanned(roots=())
        self._notes: list[str] = []
        self.offers_gpus = False
        """Whether they are simulated, if the job asks for any."""
        scripts, given = submissions_in(folder.sources), list[sbatch.Option]()
        if request.command[0] == "sbatch":
            given += [
                *sbatch.variables(request.env).values(),
                *sbatch.parse(request.command[1:])[0],
            ]
            scripts = scripts or [[]]
        self._submissions = [part for each in scripts for part in resources.parts(each, given)]
        if request.command[0] != "sbatch" and any(
            "sbatch" in text for text in folder.sources.values()
        ):
            # A wrapper's own options override the directives, so only its run can tell the size.
            sizes = ("nodes", "ntasks")
            for submission in self._submissions:
                submission |= dict.fromkeys(sizes, "")

    def learn(self, submitted: Sequence[Sequence[str]], failure: str) -> None:
        """Take in the options of a run's submissions, and its logs if it failed."""
        for words in submitted:
            options = sbatch.parse(words)[0]
            self._notes += [directives.ignoring(o) for o in options if portable(o) != o.words]
            self._submissions += (parts := resources.parts(options))
            if "time" not in parts[0]:
                self._notes.append(f"a job without --time gets a limit of {DEFAULT_TIME_LIMIT}")
        # Until a run has failed, an empty variable may be what the script means.
        if self.scan.unset_roots and _EMPTY_ROOT.search(failure):
            self.scan = self._scanned(self.scan.unset_roots)
        else:
            self.scan.read_failure(failure)

    @property
    def needs_gpus(self) -> bool:
        """A job may also count on GPUs that its own site would give it unasked."""
        asks = any(map(resources.asks_for_gpus, self._submissions))
        return asks or bool(_OF_GPUS.search(self.scan.failures))

    def _scanned(self, roots: Collection[str]) -> ScriptScan:
        scan, request = ScriptScan(), self._request
        sources = {**self._folder.sources, "": " ".join(request.command)}
        scan.read_sources(sources, request.env, roots)
        return scan

    def fit(self) -> FittedSite:
        resources.require_sane([*self._submissions, *self.scan.steps])
        site = resources.fitted(self._base, self._submissions)
        too_large = (resources.is_too_large(step, self._submissions) for step in self.scan.steps)
        if habits.STEP_TOO_LARGE in self.scan.failures or (self._submissions and any(too_large)):
            site = resources.with_whole_nodes(site, self._submissions, self.scan.steps)
        if self.offers_gpus and self.needs_gpus:
            site = replace(site, simulate_gpus=True)
        for submission in self._submissions:
            self.scan.read_submission(submission)
        # Slurm opens a log before the job could make its folder in an empty /tmp.
        site = replace(site, private_tmp=not any(p.startswith("/tmp/") for p in self.scan.logs))
        stand_ins, own = StandIns(), self._request.stand_ins
        habits.supply(habits.Clues(self.scan, site, own, stand_ins))
        add_site_paths(stand_ins, self.scan, self._folder.names, self._request)
        stand_ins.add_own(own, self._folder.names)
        apt, ssh = [*site.apt, *sorted(stand_ins.packages)], "ssh" in stand_ins.services
        site = replace(site, apt=apt, ssh=site.ssh or ssh)
        if stand_ins.task_prolog and "taskprolog" not in map(str.lower, site.config):
            stand_ins.files[_TASK_PROLOG] = "\n".join(["#!/bin/sh", *stand_ins.task_prolog, ""])
            site = replace(site, config={**site.config, "TaskProlog": _TASK_PROLOG})
        lines = [*resources.adaptations(self._base, site), *stand_ins.adaptations]
        lines += [*self._folder.adaptations, *directives.adaptations(self._folder)]
        lines += [*self.size_notes(), *self._notes]
        return FittedSite(site, stand_ins, [*dict.fromkeys(lines)])

    def size_notes(self) -> list[str]:
        """How the submissions that are known so far are made to fit one machine."""
        notes = []
        for submission in self._submissions:
            if size := tasks_to_throttle(submission.get("array", "")):
                notes.append(
                    f"an array's {size} tasks run {MOST_TASKS_AT_ONCE} at a time; for a quicker "
                    "check, submit fewer: slurmfault check -- sbatch --array=1-4 SCRIPT"
                )
            if smaller := fewer_nodes(submission):
                notes.append(f"a job for {node_count(submission)} nodes runs on {smaller['nodes']}")
        return list(dict.fromkeys(notes))
