"""Run the scenarios on every Slurm version, and write the table in docs/versions.md.

Arguments go to pytest. Each version's results are kept in artifacts/matrix/.
"""

import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

from slurmfault._site.releases import RELEASES

PAGE = Path("docs/versions.md")
RESULTS = Path("artifacts/matrix")
MARK = "<!-- make matrix writes the rest of this page. -->\n"


def outcomes(report: Path) -> dict[str, Counter[str]]:
    by_scenario: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in ElementTree.parse(report).iter("testcase"):
        kinds = {child.tag for child in case}
        failed, skipped = kinds & {"failure", "error"}, "skipped" in kinds
        outcome = "failed" if failed else "skipped" if skipped else "passed"
        by_scenario[case.attrib["classname"].split(".")[1]][outcome] += 1
    return by_scenario


def write_table() -> None:
    results = {path.stem: outcomes(path) for path in sorted(RESULTS.glob("*.xml"))}
    rows = [["Scenario", *results], ["---"] * (1 + len(results))]
    for scenario in sorted({name for found in results.values() for name in found}):
        counts = (sorted(found.get(scenario, {}).items()) for found in results.values())
        cells = (", ".join(f"{n} {word}" for word, n in count) or "not run" for count in counts)
        rows.append([f"`{scenario}`", *cells])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    PAGE.write_text(f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n{table}")


def main() -> int:
    pytest = [sys.executable, "-m", "pytest", "scenarios", "--dist=worksteal", *sys.argv[1:]]
    statuses = [
        subprocess.call(
            [*pytest, f"--slurmfault-slurm={slurm}", f"--junitxml={RESULTS}/{slurm}.xml"]
        )
        for slurm in RELEASES
    ]
    write_table()
    return max(statuses)


if __name__ == "__main__":
    sys.exit(main())
