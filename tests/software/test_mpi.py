"""One world over two nodes, with more ranks than this machine has cores."""

import os

import pytest

pytestmark = pytest.mark.heavy

PER_NODE = min(20, os.cpu_count() // 2 + 2)
RANKS = 2 * PER_NODE
DEBIAN = ["openmpi-bin", "libopenmpi-dev", "mpich", "libmpich-dev"]

SUM_IN_C = r"""
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, one = 1, ranks, length;
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Get_processor_name(host, &length);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%s %d\n", host, ranks);
    return MPI_Finalize();
}
"""
SUM_IN_PYTHON = r"""
import os
from mpi4py import MPI
os.write(1, f"{MPI.Get_processor_name()} {MPI.COMM_WORLD.allreduce(1)}\n".encode())
"""


def assert_one_world(cluster, command, *, needs_pmix):
    header = f"#!/bin/bash\n#SBATCH --nodes=2 --ntasks-per-node={PER_NODE}\n"
    cluster.write_text("job.sh", f"{header}{command}\n")

    job = cluster.sbatch("job.sh").wait(timeout=120)

    size = RANKS
    if needs_pmix and cluster.slurm == "26.05":  # Debian builds it without that plugin
        assert "pmix" not in cluster.run("srun --mpi=list 2>&1").stdout
        size = 1
    expected = [f"c1 {size}"] * PER_NODE + [f"c2 {size}"] * PER_NODE
    assert (job.state, sorted(job.output.splitlines())) == ("COMPLETED", expected), job.output


@pytest.mark.slurmfault_site(apt=DEBIAN)
@pytest.mark.parametrize(
    ("compiler", "launcher"),
    [
        ("mpicc", "srun"),
        ("mpicc", "mpirun"),
        ("mpicc.mpich", "srun --mpi=pmi2"),
        ("mpicc.mpich", "mpirun.mpich"),
    ],
)
def test_from_debian(fault_cluster, compiler, launcher):
    fault_cluster.write_text("sum.c", SUM_IN_C)
    assert fault_cluster.run(f"{compiler} -o sum sum.c").stderr == ""

    assert_one_world(fault_cluster, f"{launcher} ./sum", needs_pmix=launcher == "srun")


@pytest.mark.slurmfault_site(
    conda=["python=3.12", "mpi4py", "openmpi"],
    modules={"mpich": {"conda": ["python=3.12", "mpi4py", "mpich"]}},
)
@pytest.mark.parametrize("launcher", ["srun", "mpirun"])
@pytest.mark.parametrize("setup", ["", "module load mpich;"], ids=["openmpi", "mpich"])
def test_from_conda(fault_cluster, setup, launcher):
    fault_cluster.write_text("sum.py", SUM_IN_PYTHON)

    command = f"{setup} {launcher} python sum.py"
    assert_one_world(fault_cluster, command, needs_pmix=(setup, launcher) == ("", "srun"))
