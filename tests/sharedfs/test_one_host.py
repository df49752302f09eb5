"""Ordinary use, and the limits."""


def test_random_calls_end_as_on_a_local_disk(fault_cluster):
    fault_cluster.upload("probes/like_a_disk.py")

    result = fault_cluster.run("python3 like_a_disk.py . /tmp/local", on="c1")

    assert result.stdout == "the same\n", result.stderr


def test_listings_have_dot_and_dot_dot(fault_cluster):
    result = fault_cluster.run("mkdir empty && ls -a empty", on="c1")

    assert result.stdout == ".\n..\n"


def test_a_fifo_joins_two_processes(fault_cluster):
    result = fault_cluster.run("mkfifo pipe; echo through > pipe & cat pipe", on="c1")

    assert result.stdout == "through\n"


def test_files_belong_to_their_maker_and_modes_are_enforced(fault_cluster):
    fault_cluster.run("umask 077; mkdir directory; touch file; chmod 000 file", on="c1")

    result = fault_cluster.run("stat -c '%U %a' directory file; cat file", on="c2")

    assert result.stdout == "user 700\nuser 0\n"
    assert "Permission denied" in result.stderr


def test_100_000_files_exhaust_nothing(fault_cluster):
    fault_cluster.upload("probes/many_files.py")

    made = fault_cluster.run("python3 many_files.py make", on="c1", timeout=300)
    counted = fault_cluster.run("python3 many_files.py count", on="c2", timeout=300)

    assert made.returncode == 0, made.stderr
    assert counted.stdout == "100000 5000\n", counted.stderr


def test_the_capacity_is_shared_by_all_hosts(fault_cluster):
    free = "$(df --output=avail --block-size=1 . | tail -n 1)"
    write = "dd if=/dev/zero of=more bs=1M count=3"
    assert fault_cluster.run(f"truncate -s $(({free} - 2000000)) big", on="c1").returncode == 0

    assert "No space left on device" in fault_cluster.run(write, on="c2").stderr
    assert int(fault_cluster.run(f"echo {free}").stdout) < 2_000_000

    fault_cluster.run("rm big", on="c1")
    assert fault_cluster.run(write, on="c2").returncode == 0
