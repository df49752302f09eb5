"""Fail if the JUnit reports named as arguments hold a skip that is not explained here."""

import sys
from xml.etree import ElementTree

ALLOWED = {
    "starting a second engine needs root": "hosted runners run the tests as an ordinary user",
    "Slurm 20.11 cannot enforce memory limits": "hosted runners have cgroup v2",
    "needs sbatch --export-file": "Slurm 23.11 alone is without it",
    "needs a Slurm that watches a task": "Slurm 26.05 alone overlooks one that is unkillable",
}

unexplained = [
    f"{case.get('classname')}.{case.get('name')}: {skip.get('message')}"
    for report in sys.argv[1:]
    for case in ElementTree.parse(report).iter("testcase")
    for skip in case.iter("skipped")
    if not any(reason in skip.get("message", "") for reason in ALLOWED)
]
if unexplained:
    sys.exit("\n".join(["Skips that .ci/skips.py does not allow:", *unexplained]))
