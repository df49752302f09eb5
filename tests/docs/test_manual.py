"""`make docs`."""

import re
import shutil
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
sys.path.append(str(CHECKOUT))

from scripts.manual import site  # noqa: E402


def test_the_generated_pages_are_current():
    for path, text in site.generated_pages().items():
        assert (CHECKOUT / path).read_text() == text, "Run: make docs"


def test_the_site_has_the_references_and_only_a_broken_link_fails_it(tmp_path, capsys):
    for name in ("docs", "scenarios"):
        shutil.copytree(CHECKOUT / name, tmp_path / name)
    shutil.copy(CHECKOUT / "CHANGELOG.md", tmp_path)
    with (tmp_path / "docs/run.md").open("a") as page:
        page.write("\n[a page](gone.md) and [a heading](check.md#gone)\n")

    status = site.build(tmp_path / "site", tmp_path)

    warnings = re.findall(r"(?:WARNING|ERROR).*", capsys.readouterr().err)
    assert (status, ["gone" in each for each in warnings]) == (1, [True, True]), warnings
    for name in ("Cluster.sbatch", "Job.state", "diagnose", "faults.Preempt", "when.output"):
        assert f'id="slurmfault.{name}"' in (tmp_path / "site/api.html").read_text()
    for option in ("--slurmfault-keep", "--until"):
        assert option in (tmp_path / "site/cli.html").read_text()


def test_the_readmes_links_lead_somewhere():
    links = re.findall(r"\]\((?!http)([^)#]+)", (CHECKOUT / "README.md").read_text())

    assert links
    assert [link for link in links if not (CHECKOUT / link).exists()] == []
