"""The `slurmfault` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import logging
import sys
from collections.abc import Collection, Sequence
from importlib import import_module

from slurmfault._base import settings
from slurmfault._base.errors import SlurmfaultError, UsageError, exit_status
from slurmfault._base.secret_values import SecretValues
from slurmfault._cli import _streams
from slurmfault._cli._common import assignments

_log = logging.getLogger("slurmfault")

_GROUPS: dict[str, dict[str, str]] = {
    "if you run jobs": {
        "check": "run your own job script under each fault, and say what it survives",
        "list": "name the scenarios by group, or search them",
        "reproduce": "run a scenario: show the failure's real log, then the fix",
    },
    "if you maintain a tool": {
        "run": "run a command, such as your test suite, on the login host of a new cluster",
        "audit": "run a Slurm client under scheduler faults, and judge what it does",
    },
    "if you support a cluster": {
        "diagnose": "say what ended a job, from its id or its log, and how to mend it",
        "site": "turn a real site's slurm.conf into a [tool.slurmfault] table",
        "up": "start a cluster that stays until `down`",
        "shell": "open a shell on the cluster of `up`, or on one that a test holds",
        "inject": "apply a fault to the cluster of `up`, until Ctrl-C",
        "put": "copy files into the cluster of `up`",
        "get": "copy a file or a folder out of the cluster of `up`",
        "down": "remove the clusters that `up` or --slurmfault-keep left running",
        "new": "write a scenario of your own, which runs as it stands",
    },
    "to look after this machine": {
        "doctor": "say what this host can and cannot do",
        "build": "build the cluster's image",
        "status": "show the running clusters",
        "clean": "free old images and installed software",
    },
}
COMMANDS = {name: summary for group in _GROUPS.values() for name, summary in group.items()}


def _listing(offered: Collection[str]) -> str:
    sections = []
    for title, group in _GROUPS.items():
        if rows := [f"  {name:<11}{group[name]}" for name in group if name in offered]:
            sections.append("\n".join([f"{title}:", *rows]))
    return "\n\n".join(sections)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"slurmfault {version('slurmfault')}")
        parser.exit()


def _parser(chosen: str | None, offered: Collection[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="slurmfault",
        description="Make a Slurm job fail on purpose, and prove whether a fix works.",
        epilog=_listing(offered),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", help="one of those below. Each takes --help"
    )
    for name in offered:
        command = commands.add_parser(name, description=COMMANDS[name])
        if name == chosen:  # `diagnose` must not pay for importing the Docker client
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            command.add_argument(
                "--verbose", action="store_true", help="log each step, and the causes of an error"
            )
            command.set_defaults(run=module.run)
    return parser


def on_a_login_node() -> int:
    """The entry point of the one file that `make login-tool` builds."""
    return main(offered=("diagnose", "site"))


def main(argv: Sequence[str] | None = None, offered: Collection[str] = tuple(COMMANDS)) -> int:
    """Run one subcommand and return its exit status."""
    words = [*(sys.argv[1:] if argv is None else argv)]  # `list` here may be the submodule
    with _streams.forgiving() as (output, errors):
        status = _status_of(words, offered, errors)
        output.flush()
        if output.error:
            print(f"slurmfault: Cannot write the output: {output.error.strerror}.", file=sys.stderr)
            return status or exit_status(UsageError)
    return status


def _status_of(words: Sequence[str], offered: Collection[str], errors: _streams.Stream) -> int:
    try:
        arguments = _parser(words[0] if words else None, offered).parse_args(words)
        arguments.words = words
        settings.site_file = getattr(arguments, "site", None)
        if variables := getattr(arguments, "env", None):
            errors.shown = SecretValues(assignments("--env", variables)).hidden
        if arguments.verbose:
            logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
            _log.setLevel(logging.DEBUG)
        status: int = arguments.run(arguments)
    except SlurmfaultError as error:
        _log.debug("the command failed", exc_info=True)
        print(f"slurmfault: {error}", file=sys.stderr)
        return exit_status(error)
    except KeyboardInterrupt:
        return 130
    except Exception:
        import traceback

        traceback.print_exc()
        print("slurmfault: this is a bug in slurmfault. Please report it.", file=sys.stderr)
        return exit_status(SlurmfaultError)
    finally:
        settings.site_file = None
    return status
