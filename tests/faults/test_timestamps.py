"""The times of files follow the cluster's clock."""

import json
import time

import pytest

from slurmfault import faults

DAY = 24 * 3600

# Prints the age in seconds that each way of looking gives each file.
AGES = """
import ctypes, json, os, platform, struct, subprocess, sys, time

libc = ctypes.CDLL(None)

def by_statx(name):
    status, number = ctypes.create_string_buffer(256), {"x86_64": 332, "aarch64": 291}
    assert libc.syscall(number[platform.machine()], -100, name.encode(), 0, 0xFFF, status) == 0
    return struct.unpack_from("q", status, 112)[0]

def printed(*command):
    return float(subprocess.check_output(command))

def ages(name):
    stamps = [
        os.stat(name).st_mtime,
        os.lstat(name).st_mtime,
        os.fstat(os.open(name, os.O_RDONLY)).st_mtime,
        by_statx(name),
        printed("stat", "-c", "%Y", name),
        printed("find", name, "-printf", "%T@"),
    ]
    return [time.time() - stamp for stamp in stamps]

print(json.dumps({name: ages(name) for name in sys.argv[1:]}))
"""

AFTERWARDS = """
echo > new; touch touched; echo >> appended; cp -p old copied; chmod 600 old
python3 -c 'import os, time; os.utime("stamped", (time.time(),) * 2)'
touch -d '5 hours ago' skipped; touch -d '2 hours' ahead
"""


def hours(cluster, folder, names):
    result = cluster.run(f"cd {folder}; python3 /shared/work/ages.py {' '.join(names)}", on="c2")
    assert result.returncode == 0, result.stderr
    return {
        name: {round(age / 3600) for age in ages}
        for name, ages in json.loads(result.stdout).items()
    }


def test_files_keep_their_dates_through_jumps_and_new_ones_are_new(fault_cluster, script, tmp_path):
    def let_a_day_pass():
        job = script("sleep 600", "--time=24:00:00", "--nodelist=c1")
        fault_cluster.inject(faults.TimeLimit(), job=job)
        assert job.wait(timeout=60).state == "TIMEOUT"

    def everywhere(command):
        results = [fault_cluster.run(f"set -e; cd {each}; {command}", on="c2") for each in folders]
        assert [result.stderr for result in results] == [""] * len(folders)
        return {result.stdout for result in results}

    folders = ["/shared/home", "/tmp"]
    fault_cluster.write_text("ages.py", AGES)
    everywhere("touch old touched appended stamped; touch -d '72 hours' lease; touch -d @0 epoch")
    let_a_day_pass()
    everywhere("echo > between")
    let_a_day_pass()
    everywhere(AFTERWARDS)

    ages = dict.fromkeys(["new", "touched", "appended", "stamped"], 0)
    ages |= {"old": 48, "copied": 48, "between": 24, "skipped": 5, "ahead": -2, "lease": -24}
    for folder in folders:
        assert hours(fault_cluster, folder, ages) == {name: {age} for name, age in ages.items()}
    assert everywhere("find * -mmin +1000 | xargs") == {"between copied epoch old\n"}
    assert everywhere("find old between -cmin -10; stat -c %Y epoch") == {"old\n0\n"}
    assert everywhere("test old -ot between -a between -ot skipped -a skipped -ot new") == {""}

    fault_cluster.write_text("written", "")
    assert hours(fault_cluster, ".", ["written"]) == {"written": {0}}
    fault_cluster.download("/shared/home/new", tmp_path)
    assert (tmp_path / "new").stat().st_mtime == pytest.approx(time.time(), abs=DAY / 2)
