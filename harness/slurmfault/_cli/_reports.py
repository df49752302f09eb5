"""How `check` and `audit` hand over their reports."""

import argparse
from collections.abc import Mapping
from typing import Any, Protocol

from slurmfault._base.secret_values import SecretValues
from slurmfault._cli._common import print_json
from slurmfault._report import page


class Report(Protocol):
    def as_json(self) -> dict[str, Any]: ...

    def as_text(self) -> str: ...

    def as_page(self) -> page.Page: ...


def hand_over(report: Report, args: argparse.Namespace, env: Mapping[str, str]) -> None:
    """Print it, and write its page. A job may have printed the values of `env`."""
    hidden = SecretValues(env).hidden
    if args.json:
        print_json(**hidden(report.as_json()))
    else:
        print(hidden(report.as_text()))
    if args.html:
        page.write(hidden(report.as_page()), args.html)
