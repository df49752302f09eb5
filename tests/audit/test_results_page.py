"""The page of results is generated, and explains every finding."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent


def test_the_page_is_current():
    generator = runpy.run_path(str(HERE / "tools/table.py"))

    assert generator["page"]() == (HERE.parents[1] / "docs/audit-results.md").read_text()
