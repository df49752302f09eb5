import pytest

from slurmfault import faults


@pytest.mark.slurmfault_site(attribute_cache=0.2)
@pytest.mark.parametrize("ending", ["listing", "healing"])
def test_a_stale_view_outlasts_the_cache(fault_cluster, ending):
    def look():  # after the cache would have expired
        command = "sleep 0.5; for name in a.out b.out c.txt; do stat -c %s $name || echo no; done"
        return fault_cluster.run(command).stdout.split()

    fault_cluster.write_text("b.out", "1")
    injection = fault_cluster.inject(faults.StaleView(node="login", path="*.out"))
    assert look() == ["no", "1", "no"]

    fault_cluster.run("echo 22 | tee a.out b.out", on="c1")
    fault_cluster.write_text("c.txt", "22\n")

    assert look() == ["no", "1", "3"]
    if ending == "listing":
        fault_cluster.run("ls")
    else:
        injection.heal()
    assert look() == ["3", "3", "3"]
