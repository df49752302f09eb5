import errno
import os
import resource
import shutil
import subprocess

import pytest

from slurmfault.mitigations import env_size

TRUE = shutil.which("true")
MIB = 1024 * 1024


def kernel_accepts(path, argv, env, stack_limit=8 * MIB):
    def limit_stack():
        hard_limit = resource.getrlimit(resource.RLIMIT_STACK)[1]
        resource.setrlimit(resource.RLIMIT_STACK, (stack_limit, hard_limit))

    try:
        subprocess.run(argv, executable=path, env=env, preexec_fn=limit_stack)
    except OSError as error:
        if error.errno != errno.E2BIG:
            raise
        return False
    return True


def filled_to_the_limit(path, argv, stack_limit):
    env = {"LAST": ""}
    while True:
        size = env_size.measure(path, argv, env, stack_limit=stack_limit)
        room = size.total_limit - size.total
        if room < 100_000:
            return {**env, "LAST": "x" * room}
        env[f"FILL{len(env)}"] = "é" * 45_000


def assert_exact_at_the_total_limit(path, argv, stack_limit):
    full = filled_to_the_limit(path, argv, stack_limit)
    over = {**full, "LAST": full["LAST"] + "x"}

    assert env_size.measure(path, argv, full, stack_limit=stack_limit).fits
    assert kernel_accepts(path, argv, full, stack_limit)
    assert not env_size.measure(path, argv, over, stack_limit=stack_limit).fits
    assert not kernel_accepts(path, argv, over, stack_limit)


@pytest.mark.parametrize("stack_limit", [MIB // 4, 8 * MIB, 64 * MIB, resource.RLIM_INFINITY])
def test_the_total_limit_is_exact(stack_limit):
    assert_exact_at_the_total_limit(TRUE, ["true", "", "an argument"], stack_limit)


@pytest.mark.parametrize("line", ["#!{true}", "#! {true}  one option \t", "#!{inner} -x"])
@pytest.mark.parametrize("argv0", ["script", "long" * 200], ids=["short", "long"])
def test_the_total_limit_is_exact_for_a_script(tmp_path, line, argv0):
    inner, script = tmp_path / "inner", tmp_path / "script"
    inner.write_text(f"#!{TRUE}\n")
    script.write_text(line.format(true=TRUE, inner=inner) + "\n")
    inner.chmod(0o755)
    script.chmod(0o755)

    assert_exact_at_the_total_limit(str(script), [argv0], 8 * MIB)


@pytest.mark.parametrize(("excess", "fits"), [(0, True), (1, False)])
def test_the_limit_on_one_string_is_exact(excess, fits):
    env = {"BIG": "x" * (32 * resource.getpagesize() - len("BIG=\0") + excess)}

    size = env_size.measure(TRUE, ["true"], env, stack_limit=64 * MIB)

    assert (size.fits, size.longest_name) == (fits, "BIG")
    assert kernel_accepts(TRUE, ["true"], env, 64 * MIB) == fits


def test_a_spilled_value_fits_and_comes_back_unchanged(tmp_path, monkeypatch):
    env = {"BIG": "line\r\n\udcff" * 500_000, "SMALL": "1"}
    assert not kernel_accepts(TRUE, ["true"], env)

    smaller = env_size.spill(env, tmp_path / "spilled")
    monkeypatch.setattr(os, "environ", smaller)

    assert kernel_accepts(TRUE, ["true"], smaller)
    assert os.stat(smaller["BIG_FILE"]).st_mode & 0o077 == 0
    assert {name: env_size.getenv(name) for name in env} == env
    assert env_size.getenv("ABSENT", "default") == "default"


def test_spilling_does_not_overwrite_another_variable(tmp_path):
    with pytest.raises(ValueError, match="BIG_FILE is already set"):
        env_size.spill({"BIG": "12", "BIG_FILE": "x"}, tmp_path, larger_than=1)


def folders(count):
    return ":".join(f"/opt/software/package-{number:05}/lib" for number in range(count))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PATH", folders(2000)),
        ("LD_PRELOAD", folders(2000).replace(":", " ")),
        ("PERL5LIB", folders(2000)),
        ("CPPFLAGS", "-I/opt/include " * 4000),
        ("LOADEDMODULES", "gcc/12:" * 9000),
        ("_ModuleTable001_", "X01vZHVs" * 9000),
        ("BASH_FUNC_module%%", "() { :; }" * 9000),
        ("SLURM_JOB_NODELIST", "node0001," * 9000),
    ],
    ids=lambda value: value[:20],
)
def test_what_other_programs_read_stays_in_the_environment(tmp_path, name, value):
    smaller = env_size.spill({name: value, "CONFIG": "x" * 200_000}, tmp_path)

    assert smaller.keys() == {name, "CONFIG_FILE"}
    assert smaller[name] == value


def test_the_users_own_list_of_files_is_spilled_when_it_cannot_stay(tmp_path):
    assert list(env_size.spill({"INPUT_PATH": folders(9000)}, tmp_path)) == ["INPUT_PATH_FILE"]


def test_a_path_that_can_neither_stay_nor_move_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"PATH takes \d+ bytes.*Shorten it"):
        env_size.spill({"CONFIG": "x" * 200_000, "PATH": folders(90_000)}, tmp_path)

    assert os.listdir(tmp_path) == []


def test_a_file_that_the_first_release_spilled_is_read(tmp_path, monkeypatch):
    (tmp_path / "tmpk2j4.value").write_bytes(b"/a:/b\n")
    monkeypatch.setenv("OLD_FILE", str(tmp_path / "tmpk2j4.value"))

    assert env_size.getenv("OLD") == "/a:/b\n"
