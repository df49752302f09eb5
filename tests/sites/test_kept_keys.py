"""Each key that an import reports as kept does on the cluster what it does on the real site."""

import traceback

import pytest

from slurmfault import Cluster
from slurmfault._site.importing import general, hooks, import_site, nodes, partitions, qos

from .proofs import jobs, limits, priorities, whole_nodes
from .proofs.bench import Bench

SITES = {
    each.__name__.split(".")[-1]: each.SITE for each in (jobs, limits, priorities, whole_nodes)
}
each_site = pytest.mark.parametrize("proved", SITES.values(), ids=SITES)


def imported(proved, folder):
    (folder / "slurm.conf").write_text(proved.text)
    return import_site(folder / "slurm.conf", {"files": proved.files, "nodes": 3})


def test_every_key_that_can_be_kept_has_a_proof():
    keepable = {
        *(*general.RULES, *hooks.SCRIPTS, *hooks.FILTERS),
        *(f"nodes' {key}" for key in (*nodes.RULES, *nodes.SHAPE)),
        *(f"partitions' {key}" for key in partitions.RULES),
        *(f"QOS' {key}" for key in qos.RULES),
    }

    proved = {key for site in SITES.values() for keys in site.proofs.values() for key in keys}

    assert proved == keepable


@each_site
def test_the_report_calls_each_proved_key_kept(proved, tmp_path):
    kept = {label.removeprefix("the other ") for label in imported(proved, tmp_path).report.kept}

    assert {key for keys in proved.proofs.values() for key in keys} <= kept


@pytest.mark.engine
@each_site
def test_the_copy_behaves_as_its_keys_say(proved, tmp_path):
    """One cluster serves all of a site's proofs, since starting it takes longer than any."""
    failures = []
    with Cluster(imported(proved, tmp_path).site) as cluster:
        bench = Bench(cluster)
        for proof in proved.proofs:
            try:
                bench.clear()
                proof(bench)
            except Exception:
                failures.append(traceback.format_exc())

    assert not failures, "\n".join(failures)
