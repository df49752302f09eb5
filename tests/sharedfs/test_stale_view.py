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
    assert injection.hits == 2


def test_a_view_that_hid_nothing_has_no_hit(fault_cluster):
    fault_cluster.run("mkdir folder; echo 1 | tee folder/read > folder/same")
    injection = fault_cluster.inject(faults.StaleView(node="login"), required=False)
    fault_cluster.run("stat folder folder/{read,same,never,made}")

    fault_cluster.run("cd folder; cat same; echo 22 | tee read made unasked", on="c1")
    seen = fault_cluster.run("cd folder; stat -c %s same unasked never; cat read; : >> made")

    assert (seen.stdout.split(), injection.hits) == (["2", "3", "22"], 0)
    fault_cluster.run("echo 333 > folder/same", on="c1")
    assert (fault_cluster.run("stat -c %s folder/same").stdout, injection.hits) == ("2\n", 1)
