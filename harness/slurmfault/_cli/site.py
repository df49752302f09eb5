"""`slurmfault site`: the table for a real site, with what was kept, changed and dropped."""

import argparse
import dataclasses
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

import tomli_w

from slurmfault._base.text import printable
from slurmfault._cli._common import add_json_option, print_json
from slurmfault._site.importing import import_site
from slurmfault._site.importing.report import Reasons, Report
from slurmfault._site.site import Site

_WIDTH = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a slurm.conf, or a file with what this prints on a login node: scontrol show config; "
        "scontrol show partition; scontrol show node; sacctmgr -P show qos",
    )
    parser.add_argument(
        "--nodes", type=int, metavar="N", help="nodes to make real (default: a few of each kind)"
    )
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    site, report = import_site(args.file, {} if args.nodes is None else {"nodes": args.nodes})
    if args.json:
        reasons = {
            title.lower(): [{"what": what, "why": why} for why in each for what in each[why]]
            for title, each in _sections(report).items()
        }
        print_json(site=table_of(site), kept=report.kept, **reasons)
    else:
        print(*(f"# {printable(line)}".rstrip() for line in _report_lines(report)), sep="\n")
        table = tomli_w.dumps({"tool": {"slurmfault": table_of(site)}})
        print(f"\n{table}", end="")
    return 0


def table_of(site: Site) -> dict[str, object]:
    """The fields that differ from the default site's. `nodes` follows from the groups."""
    usual, names = Site(), (field.name for field in dataclasses.fields(Site))
    own = [name for name in names if getattr(site, name) != getattr(usual, name)]
    if site.node_groups and "nodes" in own:
        own.remove("nodes")
    return {name: _plain(getattr(site, name)) for name in own}


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    return value


def _sections(report: Report) -> dict[str, Reasons]:
    return {"Unknown": report.unknown, "Changed": report.changed, "Dropped": report.dropped}


def _report_lines(report: Report) -> Iterator[str]:
    def wrapped(text: str) -> list[str]:
        return textwrap.wrap(
            text, _WIDTH - 2, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )

    yield from ("Kept", *wrapped(", ".join(report.kept) or "nothing"))
    for title, reasons in _sections(report).items():
        yield from [title] * bool(reasons)
        for why, things in reasons.items():
            yield from wrapped(f"{', '.join(things)}: {why}.")
