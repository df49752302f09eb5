"""`diagnose --reply`: the answer to paste into the ticket."""

import textwrap
from collections.abc import Iterator

from slurmfault._base.secrets import without_credentials
from slurmfault._base.text import printable
from slurmfault._signatures.findings import Finding
from slurmfault._signatures.render import SUBMIT_AGAIN
from slurmfault._support.diagnosis import Diagnosis
from slurmfault._support.report import MESSENGERS, members, summary, tasks_by_cause

_MOST_CAUSES = 3
_MOST_FIXES = 2
_WIDTH = 76


def reply(diagnosis: Diagnosis) -> str:
    paragraphs = ["Hello,", *_opening(diagnosis), *_causes(diagnosis)]
    if diagnosis.resubmit and len(diagnosis.tasks) > 1:
        paragraphs.append(f"To run only the failed tasks again, use --array={diagnosis.resubmit}.")
    text = "\n\n".join(map(_wrapped, paragraphs))
    return without_credentials(printable(text, keep="\n"))


def _wrapped(paragraph: str) -> str:
    """What is quoted from a log stays as it is."""
    lines = (s if s.startswith(" ") else _filled(s) for s in paragraph.split("\n"))
    return "\n".join(lines)


def _filled(text: str) -> str:
    indent = "  " * text.startswith("- ")
    return textwrap.fill(
        text, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _opening(diagnosis: Diagnosis) -> Iterator[str]:
    tasks = diagnosis.tasks
    if len(tasks) == 1:
        yield summary(tasks[0])
    elif tasks:
        failed = [task for task in tasks if task.has_failed]
        rows = [f"  {cause}: {members(ids)}" for cause, ids in tasks_by_cause(failed).items()]
        yield "\n".join([f"Failed tasks: {len(failed)}", *rows])


def _causes(diagnosis: Diagnosis) -> Iterator[str]:
    errors = [*dict.fromkeys(error.excerpt for error in diagnosis.last_errors.values())]
    found = [f for f in diagnosis.findings if not (errors and f.signature in MESSENGERS)]
    ends = [each for each in found if each.fatal]
    candidates = ends or ([] if errors else [each for each in found if each.fatal is None][:1])
    for each in [*{each.signature: each for each in reversed(candidates)}.values()][-_MOST_CAUSES:]:
        yield from _explained(each)
    if errors and (not ends or len(diagnosis.files) > 2):
        quoted = "\n".join(f"    {error}" for error in errors[:_MOST_CAUSES])
        yield f"The program stopped with an error of its own:\n{quoted}"
        yield "We see no fault of the cluster behind it. Please look at the program and its input."
    elif not candidates:
        tasks = diagnosis.tasks
        if any(task.has_failed for task in tasks) or not (tasks or diagnosis.finished):
            yield (
                "We cannot tell the cause yet. Please send us the job's id, its whole output, its "
                "script, and the command with which you submitted it."
            )
        elif diagnosis.finished:
            yield "The log shows that the program came to its regular end."


def _explained(found: Finding) -> Iterator[str]:
    is_sure = found.certain and (found.fatal or found.signature == "pending-forever")
    opening = "The cause" if is_sure else "We cannot be sure of the cause, but the likeliest"
    yield f"{opening} is this: {found.symptom}.\n    {found.excerpt}"
    if found.facts:
        yield " ".join(found.facts)
    for_users = (fix for fix in found.fixes if not fix.startswith("Staff"))
    fixes = [SUBMIT_AGAIN] * found.transient + [*for_users][:_MOST_FIXES]
    yield "\n".join(["What you can do:", *(f"- {fix}" for fix in fixes)])
