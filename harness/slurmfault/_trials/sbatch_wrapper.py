#!/usr/bin/python3 -IS
"""Run as a program, this file stands in front of the cluster's sbatch.

There it records each submission, and leaves out the options that only make sense at another site.
So it runs on Python 3.9, with only the standard library and `_script/sbatch.py`.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from collections.abc import Sequence

#: Where the cluster has its copy of the one module that this program imports.
LIBRARY = "/usr/local/lib/slurmfault-check"
if __name__ == "__main__":
    sys.path.append(LIBRARY)

from slurmfault._script.sbatch import SITE_SPECIFIC, Option, directive, parse  # noqa: E402

#: Where a site's own wrapper goes, which this program then runs.
SITE_WRAPPER = f"{LIBRARY}/sbatch"
RECORDS = "/srv/cluster/submissions"
#: Holds the variables, with commas, that are all that a job submitted by this command is to get.
EXPORT_ONLY = "SLURMFAULT_EXPORT_ONLY"


def portable(option: Option) -> Sequence[str]:
    """The option's words, without what only its own site has."""
    if option.name == "gres":
        kinds = option.value.split(",")
        gpus = [kind for kind in kinds if kind.startswith(("gpu", "gres:gpu", "$"))]
        if gpus != kinds:
            return [f"--gres={','.join(gpus)}"] if gpus else []
    return [] if option.name in SITE_SPECIFIC else option.words


def _script(rest: list[str]) -> str:
    if not rest:
        content = sys.stdin.buffer.read()
        copy = os.memfd_create("script")
        os.pwrite(copy, content, 0)
        os.dup2(copy, 0)
        return os.fsdecode(content)
    try:
        with open(rest[0], errors="replace") as file:
            return file.read(1 << 20)
    except OSError:
        return ""  # sbatch will say so


def _stripped(options: list[Option], kept: str) -> str:
    exports = [option.value for option in options if option.name == "export"]
    listed = [name for export in exports[-1:] for name in export.split(",")]
    names = [name for name in [*listed, *kept.split(",")] if name.upper() not in ("ALL", "NONE")]
    return f"--export={','.join(filter(None, names)) or 'NONE'}"


def main() -> None:
    given, rest = parse(sys.argv[1:])
    has_script = not any(option.name in ("wrap", "help", "version", "V", "h") for option in given)
    lines = _script(rest).splitlines() if has_script else []
    options = [option for line in lines for option in directive(line)] + given
    words = [word for option in given for word in portable(option)]
    kept = os.environ.pop(EXPORT_ONLY, None)
    if kept is not None:
        words.append(_stripped(options, kept))
    record = {
        "words": [word for option in options for word in option.words],
        "stripped": kept is not None,
        "by": os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID"),
    }
    with open(f"{RECORDS}/{time.monotonic_ns():020}", "w") as file:
        print(json.dumps(record), file=file)
    for changed_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(changed_by_python, signal.SIG_DFL)
    os.execv(
        SITE_WRAPPER if os.path.exists(SITE_WRAPPER) else "/usr/bin/sbatch",
        ["sbatch", *words, *rest],
    )


if __name__ == "__main__":
    main()
