"""Leave out of a script's #SBATCH lines what only makes sense at its own site."""

import re
from collections.abc import Sequence

from slurmfault._fitting.sbatch_wrapper import portable, portable_line
from slurmfault._script import sbatch
from slurmfault._trials.folder import Folder


def packed(folder: Folder) -> bytes:
    return folder.packed({name: portable_text(text) for name, text in folder.sources.items()})


def portable_text(script: str) -> str:
    return "".join(map(_edited, script.splitlines(keepends=True)))


def adaptations(folder: Folder) -> list[str]:
    lines = (line for text in folder.sources.values() for line in text.splitlines())
    options = (
        option for line in lines if not _is_template(line) for option in sbatch.directive(line)
    )
    return [ignoring(option) for option in options if _kept(option) != option.words]


def ignoring(option: sbatch.Option) -> str:
    kept = _kept(option)
    return f"ignored {' '.join(option.words)}" + (f", except for {kept[0]}" if kept else "")


def _edited(line: str) -> str:
    return line if _is_template(line) else portable_line(line, _kept)


def _is_template(line: str) -> bool:
    """A script may yet fill it in. If it does not, the wrapper of sbatch sees to that line."""
    return bool(sbatch.directive(line) and re.search(r"[<{@]|%\(|__|=(\s|$)", line))


def _kept(option: sbatch.Option) -> Sequence[str]:
    """A job id that is written out in a file is that of a job at the script's own site."""
    is_foreign = option.name == "dependency" and re.fullmatch(
        r"(after\w*:)?\d[\d:_]*", option.value
    )
    return [] if is_foreign else portable(option)
