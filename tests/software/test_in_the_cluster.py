"""Jobs find the site's software, on every host."""

import pytest

from slurmfault import Cluster, Site

pytestmark = pytest.mark.usefixtures("own_cache")

WHERE_FROM = "python3 -c 'from slurmfault.mitigations import requeue; print(requeue.__file__)'"


def output(cluster, command, **options):
    result = cluster.run(command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.engine
def test_default_packages_and_modules(make_wheel, conda_channel, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNELS", conda_channel.as_uri())
    site = Site(
        pip=[make_wheel("tool", "1.0")],
        modules={
            "tool/2.0": {"pip": [make_wheel("tool", "2.0"), make_wheel("slurmfault")]},
            "where": {"conda": ["where"]},
        },
    )

    with Cluster(site) as cluster:
        assert output(cluster, "tool; srun -N2 tool; bash -lc tool") == ["tool 1.0"] * 4
        for python in ("python3", "module load python; python"):
            assert output(cluster, f"{python} -c 'import tool; tool.main()'") == ["tool 1.0"]
        assert output(cluster, WHERE_FROM)[0].startswith("/opt/slurmfault/lib/")
        assert "Read-only" in cluster.run("touch /opt/software/default/x", user="root").stderr

        assert output(cluster, "module load tool; srun tool") == ["tool 2.0"]
        users_own = "module load tool; python3 -c 'import slurmfault; slurmfault.main()'"
        assert output(cluster, users_own) == ["slurmfault 1.0"]
        assert output(cluster, "module load where; where", on="c2") == ["/opt/software/where"]


@pytest.mark.engine
def test_the_next_cluster_has_the_edited_project(project, make_wheel, monkeypatch):
    links = make_wheel("helper").parent
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", project)
    site = Site(nodes=1, accounting=False, pip=[".[fast]", "--no-index", f"-f {links}"])

    with Cluster(site) as cluster:
        assert output(cluster, "srun mytool && helper") == ["first", "helper 1.0"]

    (project / "mytool/__init__.py").write_text("def main():\n    print('later')\n")
    with Cluster(site) as cluster:
        assert output(cluster, "srun mytool") == ["later"]
    assert sorted(path.name for path in project.iterdir()) == ["mytool", "pyproject.toml"]
