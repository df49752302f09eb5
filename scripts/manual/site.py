"""Build the manual with Sphinx, from pages that also read well in the repository."""

import re
import shutil
import tempfile
from pathlib import Path

from scripts.manual import reference, scenarios, signatures
from sphinx.cmd.build import build_main

CHECKOUT = Path(__file__).parents[2]


def generated_pages() -> dict[str, str]:
    """Those that are committed, by path."""
    return {"docs/signatures.md": signatures.page(), "scenarios/README.md": scenarios.page()}


def build(folder: Path, checkout: Path = CHECKOUT) -> int:
    """The exit status. Any warning fails it, and a link to no page or heading is one."""
    with tempfile.TemporaryDirectory() as name:
        _gather(checkout, Path(name))
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", f"{name}/.trees"]
        return build_main([*options, "--conf-dir", str(Path(__file__).parent), name, str(folder)])


def _gather(checkout: Path, source: Path) -> None:
    """The site's root is docs/, with the scenarios and the changelog moved into it."""
    shutil.copytree(checkout / "docs", source, dirs_exist_ok=True)
    shutil.copytree(checkout / "scenarios", source / "scenarios")
    shutil.copy(checkout / "CHANGELOG.md", source)
    for page in source.rglob("*.md"):
        moved = r"(?<=\]\()\.\./" if page.parent == source else "(?!)"
        page.write_text(re.sub(rf"{moved}|(?<=[(/])docs/(?=[\w-]+\.md)", "", page.read_text()))
    (source / "api.md").write_text(reference.api())
    (source / "cli.md").write_text(reference.command_line())
    index = source / "index.md"
    index.write_text(_with_navigation(index.read_text()))
    with (source / "scenarios/README.md").open("a") as page:
        page.write("\n```{toctree}\n:hidden:\n:glob:\n\n*/README\n```\n")


def _with_navigation(index: str) -> str:
    """Each section of the index becomes a part of the side bar, with the pages that it lists."""
    index = index.replace(
        "<!-- make docs lists the generated references here. -->",
        "- [Python API](api.md)\n- [Command line](cli.md)",
    )
    for section in index.split("\n## ")[1:]:
        pages = "\n".join(re.findall(r"(?m)^- \[.*?\]\((.*?)\.md\)", section))
        index += (
            f"\n```{{toctree}}\n:hidden:\n:caption: {section.splitlines()[0]}\n\n{pages}\n```\n"
        )
    return index
