import os
from pathlib import Path

# pytester moves HOME, and the runs that it starts must find the same engine and the same locks.
os.environ.setdefault("DOCKER_CONFIG", str(Path.home() / ".docker"))
os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
# No test is to call on Debian's archive or its snapshots.
os.environ.setdefault("SLURMFAULT_DEBIAN_FALLBACKS", "")
