"""The references of the API and the command line, from the code."""

import inspect
import subprocess
import sys
import tempfile

import slurmfault
from slurmfault import _cli

_MADE_BY_USERS = ("Audit", "Check", "Cluster", "Site")
_MODULES = [
    *(f"slurmfault.{name}" for name in ("faults", "when", "scenario", "strategies")),
    *(f"slurmfault.mitigations.{name}" for name in slurmfault.mitigations.__all__),
]


def api() -> str:
    sections = [
        (
            "slurmfault",
            "\n".join([".. module:: slurmfault\n", *map(_directive, slurmfault.__all__)]),
        ),
        ("fault_fs", ".. autoclass:: slurmfault._plugin.fakefs.FaultFs()"),
        *((name, f".. automodule:: {name}") for name in _MODULES),
    ]
    return "# Python API\n" + "".join(
        f"\n## `{name}`\n\n```{{eval-rst}}\n{directive}\n```\n" for name, directive in sections
    )


def _directive(name: str) -> str:
    """The package loads its names at first use, so `automodule` would find none."""
    value = getattr(slurmfault, name)
    if inspect.isfunction(value):
        return f".. autofunction:: {name}"
    if inspect.ismodule(value):
        return ""
    arguments = "" if name in _MADE_BY_USERS else "()"
    return f".. autoclass:: {name}{arguments}\n   :undoc-members:\n"


def command_line() -> str:
    texts = {"slurmfault": _help("slurmfault")}
    texts |= {f"slurmfault {name}": _help("slurmfault", name) for name in _cli.COMMANDS}
    texts["pytest"] = _help("pytest").partition("\nslurmfault:\n")[2].partition("\n\n")[0] + "\n"
    return "# Command line\n" + "".join(
        f"\n## `{name}`\n\n```text\n{text}```\n" for name, text in texts.items()
    )


def _help(*words: str) -> str:
    with tempfile.TemporaryDirectory() as no_project:
        command = [sys.executable, "-m", *words, "--help"]
        return subprocess.check_output(command, text=True, cwd=no_project, env={"COLUMNS": "90"})
