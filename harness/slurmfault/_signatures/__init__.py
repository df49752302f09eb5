"""Named symptoms in logs: the catalog, log clean-up and matching. Needs no Docker."""

# Each function imports what it needs, so that importing this package costs nothing.
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slurmfault._signatures.findings import Finding
    from slurmfault._signatures.matcher import Matcher


def signature_ids() -> tuple[str, ...]:
    """Return the id of every built-in signature that a log can show."""
    from slurmfault._signatures.catalog import built_in

    return tuple(sorted(built_in()))


def signatures_in(text: str) -> tuple[str, ...]:
    """Return the ids that `text` shows, consequences included, in order of first appearance.

    Tests assert on these, so guesses (findings that are not `certain`) are left out.
    """
    from slurmfault._signatures.matcher import built_in_matcher

    return _certain_ids(text, built_in_matcher())


def _certain_ids(text: str, matcher: "Matcher") -> tuple[str, ...]:
    from slurmfault._signatures.causes import firm_evidence
    from slurmfault._signatures.source import blocks_of_text

    return tuple(firm_evidence(matcher.read(blocks_of_text(text)).evidence))


def site_signature_ids() -> tuple[str, ...]:
    """Return `signature_ids`, with those of the files that SLURMFAULT_CATALOG names."""
    from slurmfault._signatures.catalog import site_files

    if not site_files():
        return signature_ids()
    from slurmfault._signatures.matcher import site_matcher

    return tuple(sorted(site_matcher(site_files()).catalog))


def site_signatures_in(text: str) -> tuple[str, ...]:
    """Return `signatures_in`, with the entries of the files that SLURMFAULT_CATALOG names."""
    from slurmfault._signatures.catalog import site_files
    from slurmfault._signatures.matcher import site_matcher

    return _certain_ids(text, site_matcher(site_files()))


def findings_in(text: str, file: str = "<text>") -> tuple["Finding", ...]:
    """Return the causes that a log shows, that of its end first, each with its consequences."""
    from slurmfault._signatures.causes import Causes
    from slurmfault._signatures.matcher import built_in_matcher
    from slurmfault._signatures.source import blocks_of_text

    matcher = built_in_matcher()
    return Causes(matcher.read(blocks_of_text(text)), file, matcher.catalog).findings


def findings_in_script(content: bytes, file: str = "<script>") -> tuple["Finding", ...]:
    """Return the mistakes that a batch script, or a wrapper that calls sbatch, shows."""
    from slurmfault._signatures.script import lint

    return lint(content, file)


def render_findings(findings: Iterable["Finding"]) -> str:
    """Return findings as plain text that is safe for a terminal, without a final line feed."""
    from slurmfault._signatures.render import describe

    return "\n\n".join(map(describe, findings))
