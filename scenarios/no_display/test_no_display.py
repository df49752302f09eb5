import pytest

from slurmfault import scenario

pytestmark = [
    pytest.mark.third_party,
    pytest.mark.heavy,
    pytest.mark.slurmfault_site(conda=["python=3.12"], pip=["matplotlib==3.10.0"]),
]

LAPTOP_SETTINGS = "backend: TkAgg\nbackend_fallback: False\n"


def run(cluster, settings, env=None):
    cluster.upload("plot.py", "plot.sbatch")
    cluster.write_text("matplotlibrc", settings)
    return cluster.sbatch("plot.sbatch", env=env).wait(timeout=120)


def assert_plotted(cluster, job):
    assert job.state == "COMPLETED"
    assert cluster.read_bytes("squares.png").startswith(b"\x89PNG")


@scenario.control("no-display")
def test_left_to_itself_matplotlib_draws_without_a_window(fault_cluster):
    assert_plotted(fault_cluster, run(fault_cluster, ""))


@scenario.reproduces("no-display")
def test_the_project_insists_on_a_back_end_with_windows(fault_cluster):
    assert run(fault_cluster, LAPTOP_SETTINGS).state == "FAILED"


@scenario.mitigation("no-display")
def test_choosing_a_back_end_for_files_in_the_job(fault_cluster):
    assert_plotted(fault_cluster, run(fault_cluster, LAPTOP_SETTINGS, {"MPLBACKEND": "Agg"}))
