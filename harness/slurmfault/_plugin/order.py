"""Run tests with one site together, since each change of site takes a new cluster."""

import itertools
from collections.abc import Callable, Iterator

import pytest

from slurmfault._site.site import Site


def by_site(
    items: list[pytest.Item],
    uses_cluster: Callable[[pytest.Item], bool],
    site_of: Callable[[pytest.Item], Site | None],
) -> Iterator[pytest.Item]:
    """A test moves only past others that use a cluster, and stays with its wider fixtures."""

    def surroundings(item: pytest.Item) -> object:
        return (_fixture_holder(item),) if uses_cluster(item) else None

    for key, neighbours in itertools.groupby(items, surroundings):
        sites: dict[Site | None, list[pytest.Item]] = {}
        for item in neighbours:
            sites.setdefault(site_of(item) if key else None, []).append(item)
        yield from itertools.chain.from_iterable(sites.values())


def _fixture_holder(item: pytest.Item) -> object:
    """Its class or module, if leaving that would end a fixture."""
    used = item._fixtureinfo.name2fixturedefs.values()  # type: ignore[attr-defined]  # noqa: SLF001
    scopes = {definition.scope for definitions in used for definition in definitions}
    return item.parent if scopes - {"function", "session"} else None
