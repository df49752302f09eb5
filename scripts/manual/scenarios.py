"""The index of the scenarios."""

from slurmfault._cli._scenarios import GROUPS, Scenario, built_in, by_group

_INTRODUCTION = """\
# Scenarios

<!-- `make docs` writes this page from the folders. -->

Each folder shows one failure, or a few close relatives, with a control, a reproduction and a fix.
The last column has the [signatures](../docs/signatures.md) that its tests bring about.

```sh
slurmfault list stale handle                # search them
slurmfault reproduce stale_nfs_handle       # the failure's real log, then the fix
pytest scenarios/stale_nfs_handle           # all of one folder's tests
```"""


def page() -> str:
    lines = [_INTRODUCTION]
    for group, scenarios in by_group(built_in().values()).items():
        lines += [
            "",
            f"## {GROUPS[group]}",
            "",
            "| Scenario | Shows | Signatures |",
            "|---|---|---|",
        ]
        lines += map(_row, scenarios)
    return "\n".join(lines) + "\n"


def _row(scenario: Scenario) -> str:
    signatures = ", ".join(f"`{signature}`" for signature in scenario.shows)
    return f"| [{scenario.name}]({scenario.name}/README.md) | {scenario.summary} | {signatures} |"
