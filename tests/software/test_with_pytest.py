"""A user's own pytest run: its root directory, its defaults and its failed installs."""

import subprocess
import sys

import pytest

from slurmfault import Cluster, Site, UsageError

pytestmark = pytest.mark.usefixtures("own_cache")


def run_pytest(directory, *options):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *options]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def add_defaults(project, text):
    with (project / "pyproject.toml").open("a") as file:
        file.write(f"[tool.slurmfault]\n{text}\n")


@pytest.mark.engine
def test_defaults_apply_under_marks_and_paths_start_at_the_rootdir(project):
    add_defaults(project, 'pip = ["."]\nnodes = 3\ngpus = 1')
    (project / "tests").mkdir()
    (project / "tests/test_it.py").write_text("""
import pytest

@pytest.mark.slurmfault_site(nodes=1)
def test_it(fault_cluster):
    assert (fault_cluster.site.nodes, fault_cluster.site.gpus) == (1, 1)
    assert fault_cluster.run("srun mytool").stdout == "first\\n"
""")

    status, output = run_pytest(project / "tests")

    assert status == 0, output


@pytest.mark.engine
@pytest.mark.parametrize("options", [[], ["-n", "1"]], ids=["alone", "xdist"])
def test_a_failed_install_gives_its_reason_before_any_test(tmp_path, make_wheel, options):
    wheel = make_wheel("tool", requires=["helper>=2"])
    (tmp_path / "test_it.py").write_text(f"""
import pytest

def test_first(fault_cluster):
    open("started", "w").close()

@pytest.mark.slurmfault_site(pip=["--no-index", {str(wheel)!r}])
def test_second(fault_cluster):
    pass
""")

    status, output = run_pytest(tmp_path, *options)

    assert status != 0
    assert "helper>=2" in output
    assert "Traceback" not in output
    assert not (tmp_path / "started").exists()


@pytest.mark.engine
def test_an_unknown_key_is_named_with_the_nearest(project):
    add_defaults(project, "node = 3")
    (project / "test_it.py").write_text("def test_it(fault_cluster):\n    pass\n")

    status, output = run_pytest(project)

    assert status != 0
    assert "Unknown key 'node'. Did you mean 'nodes'?" in output
    assert "worker.py" not in output


@pytest.mark.engine
def test_a_cluster_takes_the_defaults_that_it_is_not_given(project, monkeypatch):
    add_defaults(project, 'slurm = "22.05"\ncpus = 8')
    monkeypatch.chdir(project)
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", None)
    monkeypatch.delenv("SLURMFAULT_SLURM", raising=False)

    assert (Cluster().site, Cluster().slurm) == (Site(cpus=8), "22.05")
    assert Cluster(Site()).site == Site()
    monkeypatch.setenv("SLURMFAULT_SLURM", "20.11")
    assert Cluster().slurm == "20.11"


@pytest.mark.engine
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("slurm = 24.11", "slurm must be in quotes"),
        ("nodes = 0", r"pyproject.toml: nodes must be a whole number"),
        ("nodes =", "Cannot read .*pyproject.toml"),
    ],
)
def test_a_bad_default_is_refused(project, monkeypatch, text, complaint):
    add_defaults(project, text)
    monkeypatch.setattr("slurmfault._base.settings.pytest_root", project)

    with pytest.raises(UsageError, match=complaint):
        Cluster()
