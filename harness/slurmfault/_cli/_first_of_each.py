"""A pytest plugin for `reproduce`: keep the first reproduction and the first mitigation."""

import pytest


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    first: dict[str, pytest.Item] = {}
    for item in items:
        if role := item.get_closest_marker("slurmfault_role"):
            first.setdefault(role.args[0], item)
    items[:] = [first[role] for role in ("reproduces", "mitigation") if role in first]
