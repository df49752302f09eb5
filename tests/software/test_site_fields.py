import dataclasses
from pathlib import Path

import pytest

from slurmfault import Site, UsageError


def test_a_site_with_software_is_a_value():
    site = Site(pip=[Path("tool"), "six"], modules={"julia/1.10": {"conda": ["julia"]}})
    same = Site(pip=("./tool", "six"), modules={"julia/1.10": {"conda": ("julia",), "pip": []}})

    assert len({site, same, dataclasses.replace(site)}) == 1
    assert site != dataclasses.replace(site, modules={"julia/1.10": {"conda": ["julia=1"]}})


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"pip": "numpy"}, r"pip must be a list, such as \['numpy'\]"),
        ({"conda": [3]}, "Each entry of conda must be a non-empty string"),
        ({"pip": ["six\nnumpy"]}, "must be one line"),
        ({"modules": ["julia"]}, "modules must map names to packages"),
        ({"modules": {"julia": ["julia"]}}, r"modules\['julia'\] must be such as"),
        ({"modules": {"julia": {"cnda": []}}}, "Did you mean 'conda'"),
        ({"modules": {"../etc": {}}}, "cannot name a module"),
        ({"modules": {'a")': {}}}, "cannot name a module"),
        ({"modules": {"default": {}}}, "cannot name a module"),
        ({"modules": {"julia": {}, "julia/1": {}}}, "Give both a version"),
    ],
)
def test_bad_software_is_refused_by_name(fields, complaint):
    with pytest.raises(UsageError, match=complaint):
        Site(**fields)
