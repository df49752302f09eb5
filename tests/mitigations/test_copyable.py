"""Each mitigation works when copied alone to a machine that has only Python 3.9."""

import ast
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault import mitigations


def test_every_module_is_public():
    found = [module.name for module in pkgutil.iter_modules(mitigations.__path__)]
    assert sorted(found) == sorted(mitigations.__all__)


@pytest.mark.parametrize("name", mitigations.__all__)
def test_imports_with_the_standard_library_alone(name, tmp_path):
    source = Path(mitigations.__file__).with_name(f"{name}.py")
    ast.parse(source.read_text(), feature_version=(3, 9))
    shutil.copy(source, tmp_path)

    subprocess.run([sys.executable, "-E", "-S", "-c", f"import {name}"], cwd=tmp_path, check=True)
