"""The daemon's control protocol. The checks are in probes/protocol.py, and run inside a host."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parent / "probes/protocol.py"
CHECKS = re.findall(r"^@check\ndef (\w+)", SOURCE.read_text(), re.MULTILINE)


@pytest.mark.engine
@pytest.mark.parametrize("name", CHECKS)
def test_control_protocol(probe, name):
    command = "PYTHONPATH=/opt/slurmfault python3 -B probes/protocol.py"

    result = probe(command, on="c1", user="root")[name]

    assert result["status"] == 0, result["stderr"]
    assert result["stderr"] == ""
