"""What Slurm, nvidia-smi, NVML and the driver say of simulated GPUs."""

import pytest

from slurmfault import Site, UsageError, faults

pytestmark = pytest.mark.slurmfault_site(simulate_gpus=True, gpu_memory_mb=64)
UUIDS = "nvidia-smi --query-gpu=index,uuid --format=csv,noheader"
DRIVER = """python3 -c '
import ctypes, uuid
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
print(cuda.cuInit(0), end="")
cuda.cuDeviceGetCount(ctypes.byref(count))
for device in range(count.value):
    cuda.cuDeviceGetUuid(name := ctypes.create_string_buffer(16), device)
    print(f" GPU-{uuid.UUID(bytes=name.raw)}", end="")
print()'"""


class TestNumbering:
    def test_a_job_sees_only_its_own_gpus_and_counts_them_from_0(self, hold, script, query):
        hold(1)
        uuids = query("uuid")

        job = script(f"echo $CUDA_VISIBLE_DEVICES; {UUIDS}; {DRIVER}", "--gres=gpu:2", "-w", "c1")

        assert job.wait().output.splitlines() == [
            "0,1",
            f"0, {uuids[1]}",
            f"1, {uuids[2]}",
            f"0 {uuids[1]} {uuids[2]}",
        ]

    def test_a_job_that_asked_for_none_has_none_whatever_it_exports(self, fault_cluster):
        fault_cluster.write_text("none.sh", f"#!/bin/bash\n{DRIVER}; nvidia-smi")

        job = fault_cluster.sbatch("none.sh", env={"CUDA_VISIBLE_DEVICES": "0,1"}).wait()

        assert (job.output, job.exit_code) == ("100\nNo devices were found\n", 6)

    def test_the_variable_chooses_among_the_jobs_own(self, script, query):
        first, second = query("uuid")[:2]
        values = ("1,0", "1,2,0", second[:12], "''", "0,0")
        lines = [f"CUDA_VISIBLE_DEVICES={value} {DRIVER}" for value in values]

        job = script("\n".join([*lines, f"env -i {DRIVER}"]), "--gres=gpu:2", "-w", "c1").wait()

        assert job.output.splitlines() == [
            *(f"0 {second} {first}", f"0 {second}", f"0 {second}", "100", "100"),
            f"0 {first} {second}",
        ]

    def test_each_task_of_a_step_has_the_gpus_that_it_is_bound_to(self, script, query):
        step = f"srun --gpu-bind=map_gpu:1,0 --label {UUIDS}"

        job = script(step, "--ntasks=2", "--gres=gpu:2", "--nodes=1", "-w", "c1").wait()

        first, second = query("uuid")[:2]
        assert sorted(job.output.splitlines()) == [f"0: 0, {second}", f"1: 0, {first}"]

    def test_srun_by_itself_is_confined_too(self, fault_cluster):
        assert fault_cluster.run("srun --gres=gpu:3 nvidia-smi -L").stdout.count("\n") == 3

    def test_the_login_host_has_no_driver(self, fault_cluster):
        assert fault_cluster.run("nvidia-smi").returncode == 127
        assert "cannot open shared object" in fault_cluster.run(DRIVER).stderr


class TestNvidiaSmi:
    def test_every_report_shows_who_holds_the_memory(self, fault_cluster, hold, query):
        hold(20)

        def said(command):
            return fault_cluster.run(f"nvidia-smi {command}", on="c1").stdout

        pid = fault_cluster.run("pgrep -f '^python3 hold.py'", on="c1").stdout.strip()
        assert (query("memory.used"), query("memory.free")[0]) == (["20", "0", "0", "0"], "44")
        assert said("--query-compute-apps=pid,name,used_memory --format=csv") == (
            f"pid, process_name, used_gpu_memory [MiB]\n{pid}, python3, 20 MiB\n"
        )
        assert said("| awk '$5 == \"C\" {print $4, $7}' RS='\\n[|]'") == f"{pid} 20MiB\n"
        assert said("-q -d PIDS | awk '/Process ID/ {print $4}'") == f"{pid}\n"
        assert said("pmon -c 1 | tail -n+3 | awk '{print $2}'").split() == [pid, "-", "-", "-"]
        assert said("dmon -i 0 -s m -c 2 -d 0 | awk '!/#/ {print $2}'") == "20\n20\n"

    def test_the_memory_is_free_when_the_job_has_ended(self, fault_cluster, hold, query):
        job = hold(20)
        fault_cluster.run(f"scancel --full --signal=KILL {job.id}")
        job.wait()

        assert query("memory.used") == ["0"] * 4

    def test_it_logs_in_a_loop_beside_a_job(self, script):
        loop = "nvidia-smi --query-gpu=utilization.gpu,power.draw --format=csv -lms 10 | head -n 3"

        assert script(loop, "--gres=gpu:1").wait().output.splitlines() == [
            "utilization.gpu [%], power.draw [W]",
            *["0 %, 50.00 W"] * 2,
        ]

    @pytest.mark.parametrize(
        ("options", "status", "words"),
        [
            ("--query-gpu=memory_used --format=csv", 2, "is not a valid field"),
            ("-i 4", 6, "No devices were found"),
            ("--gpu-reset", 3, "simulated GPUs cannot run nvidia-smi --gpu-reset"),
        ],
    )
    def test_what_it_cannot_answer_fails(self, fault_cluster, options, status, words):
        result = fault_cluster.run(f"nvidia-smi {options} 2>&1", on="c1")

        assert (result.returncode, words in result.stdout) == (status, True), result


def test_a_program_that_would_run_a_kernel_is_told_why_it_cannot(script):
    call = """python3 -c 'import ctypes; print(ctypes.CDLL("libcuda.so.1").cuModuleLoad())'"""

    output = script(call, "--gres=gpu:1").wait().output

    assert "simulated GPUs cannot run a program that calls CUDA itself" in output
    assert "801" in output.split()


NVML = """
import pynvml as nvml

nvml.nvmlInit()
for index in range(nvml.nvmlDeviceGetCount()):
    try:
        gpu = nvml.nvmlDeviceGetHandleByIndex(index)
        memory = nvml.nvmlDeviceGetMemoryInfo(gpu)
        errors = nvml.nvmlDeviceGetTotalEccErrors(
            gpu, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_VOLATILE_ECC
        )
        held = [each.usedGpuMemory >> 20 for each in nvml.nvmlDeviceGetComputeRunningProcesses(gpu)]
        print(nvml.nvmlDeviceGetName(gpu), memory.free >> 20, memory.total >> 20, errors, held)
    except nvml.NVMLError_GpuIsLost as error:
        print(error)
"""


@pytest.mark.slurmfault_site(pip=["nvidia-ml-py"], gpu_types=["a100"])
def test_nvidias_own_bindings_see_the_memory_and_every_fault(fault_cluster, hold):
    hold(20)
    fault_cluster.inject(faults.GpuLost(1, "c1"))
    fault_cluster.inject(faults.GpuEccError(2, "c1"))
    fault_cluster.inject(faults.GpuMemoryPressure(5, 3, "c1"))
    fault_cluster.write_text("look.py", NVML)

    assert fault_cluster.run("python3 look.py 2>&1", on="c1").stdout.splitlines() == [
        "Simulated a100 44 64 0 [20]",
        "GPU is lost",
        "Simulated a100 64 64 1 []",
        "Simulated a100 5 64 0 []",
    ]


@pytest.mark.slurmfault_site(simulate_gpus=False, gpu_memory_mb=16384)
def test_another_site_has_nothing_of_it(fault_cluster, script):
    loaded = """python3 -c 'import sys; print([m for m in sys.modules if "gpus" in m])'"""

    job = script(
        f"{loaded}; /sbin/ldconfig -p | grep -i 'libcuda\\|nvidia'; which nvidia-smi", "-G", "1"
    )

    assert job.wait().output == "[]\n"
    with pytest.raises(UsageError, match="needs a site with simulate_gpus=True"):
        fault_cluster.inject(faults.GpuLost(0, "c1"))


def test_too_many_gpus_are_refused():
    with pytest.raises(UsageError, match="63"):
        Site(simulate_gpus=True, gpus=64)
