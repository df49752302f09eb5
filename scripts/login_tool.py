"""Pack `diagnose` and `site` into one file that needs only Python: login_tool.py FILE"""

import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
NEEDED = (
    "charset-normalizer",
    "hyperscan",
    "tomli",
    "tomli-w",
    "tqdm",
    "tree-sitter",
    "tree-sitter-bash",
)
MOST_BYTES = 25_000_000


def build(target: Path) -> None:
    own = map(Requirement, metadata.requires("slurmfault") or ())
    wanted = {each.name: f"{each.name}{each.specifier}" for each in own if each.name in NEEDED}
    platforms = (
        f"manylinux2014_x86_64-cp-{v.replace('.', '')}-cp{v.replace('.', '')}" for v in PYTHONS
    )
    with tempfile.TemporaryDirectory() as sources:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / "harness/slurmfault", f"{sources}/slurmfault", ignore=ignored)
        shutil.copytree(ROOT / "cluster/config", f"{sources}/slurmfault/_data/cluster/config")
        about = Path(sources, "slurmfault-0.dist-info/METADATA")  # for --version
        about.parent.mkdir()
        about.write_text(f"Name: slurmfault\nVersion: {metadata.version('slurmfault')}\n")
        command = [sys.executable, "-m", "pex", *wanted.values(), "--use-pip-config", "--no-build"]
        command += [f"--platform={each}" for each in platforms]
        command += [
            f"--sources-directory={sources}",
            "--entry-point=slurmfault._cli:on_a_login_node",
        ]
        command += [
            "--interpreter-constraint=CPython>=3.10",
            "--python-shebang=/usr/bin/env python3",
        ]
        subprocess.run([*command, f"--output-file={target}"], check=True)
    if target.stat().st_size > MOST_BYTES:
        sys.exit(f"{target} has more than {MOST_BYTES} bytes.")


if __name__ == "__main__":
    build(Path(sys.argv[1]))
    print(f"Wrote {sys.argv[1]}. Copy it to a login node.")
