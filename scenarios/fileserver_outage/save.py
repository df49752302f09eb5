"""Save a result: save.py [retrying]."""

import sys
from pathlib import Path

from slurmfault.mitigations import atomic_save

if "retrying" in sys.argv:
    atomic_save.save("result.txt", "new result")
else:
    Path("result.txt").write_text("new result")
