"""What the verdicts take for granted about the user's real site."""

from collections.abc import Collection

from slurmfault._site.site import Site

_PREEMPTED = {"requeue": "requeued", "cancel": "cancelled", "suspend": "suspended"}


def assumptions(site: Site, faults: Collection[str]) -> list[str]:
    """Those that bear on the faults that were tried."""
    found = []
    if "preempt" in faults:
        grace = f"{site.grace_time} s of grace" if site.grace_time else "no grace time"
        found.append(
            f"A preempted job is {_PREEMPTED[site.preempt_mode]}, with {grace}. If your site "
            "differs, set preempt_mode and grace_time in [tool.slurmfault], or give --site."
        )
    if {"preempt", "node-loss", "kill-mid-write"} & set(faults):
        settings = {key.lower(): str(value) for key, value in site.config.items()}
        found.append(
            "A job may be requeued only if it says --requeue."
            if settings.get("jobrequeue") == "0"
            else "A job may be requeued unless it says --no-requeue, as is Slurm's default."
        )
    if set(faults) - {"stripped-env"}:
        found.append(
            "Nobody submits a failed job again by hand, and "
            + (
                "node-local scratch (/tmp, $TMPDIR) is gone at the next attempt."
                if site.private_tmp
                else "/tmp outlasts an attempt, because the job has its log there."
            )
        )
    if "stripped-env" in faults:
        found.append(
            "stripped-env submits with an --export list that lacks ALL. If you never submit that "
            "way, and neither does your site or a tool of yours, its verdict does not concern you."
        )
    return found
