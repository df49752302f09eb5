"""The values of --env stay out of generated tests, reports and logs."""

import subprocess
import sys
from pathlib import Path

import pytest

from slurmfault._base.secret_values import SecretValues
from slurmfault._trials.reproducer import Reproducer
from slurmfault._trials.request import Request


@pytest.mark.parametrize(
    ("name", "value", "is_hidden"),
    [
        ("HF_TOKEN", "abcd", True),
        ("db_password", "/with two words", True),
        ("WANDB_API_KEY", "123456", True),
        ("X", "MADEUP-0123", True),
        ("STEPS", "1000000000", False),
        ("MAX_TOKENS", "4096", False),
        ("MODE", "time-limit", False),
        ("DATA", "/scratch/me/set_2", False),
        ("OUT", "results/a1.txt", False),
    ],
)
def test_what_may_be_a_secret_is_shown_by_its_name(name, value, is_hidden):
    text = f"+ run {value.replace(' ', chr(10))} now"

    hidden = SecretValues({name: value}).hidden({"log": [(text, 3)]})

    assert hidden == {"log": [(f"+ run ${name} now" if is_hidden else text, 3)]}


def test_a_generated_test_takes_its_variables_from_its_own_environment(monkeypatch):
    env = {"STEPS": "12", "PIN": "1234", "WORD": "madeup", "API_TOKEN": "madeup-token"}
    request = Request(
        command=["submit", "--token=madeup-token"],
        folder=Path.cwd(),
        env=env,
        pip=["mine @ https://me:madeup@127.0.0.1/mine.whl"],
    )
    text = Reproducer("a", "A.", "Check", "preempt", ["survived"], {}).text(request, Path.cwd())
    for name in ("PIN", "WORD", "API_TOKEN"):
        monkeypatch.setenv(name, env[name])
    module = {"__file__": "test_a.py"}
    exec(text, module)

    def check(*_, env, **__):
        raise LookupError(env)

    module["Check"] = check
    with pytest.raises(LookupError) as given:
        module["test_a"]()

    assert given.value.args == (env,)
    assert "madeup" not in text
    assert "1234" not in text


@pytest.mark.engine
def test_nothing_that_audit_writes_has_a_value_that_the_client_and_its_job_print(tmp_path):
    (tmp_path / "client.sh").write_text(
        "set -x; sbatch --wait --export=\"ALL,B=$A\" --wrap 'echo $A; sleep 3; echo 1 > out'; :\n"
    )
    options = "--faults=preempt-cancel --env=A=Made&Up<1> --result=out --verbose --json"
    options += " --tests=report --html=report/page.html -- bash client.sh"

    done = subprocess.run(
        [sys.executable, "-m", "slurmfault", "audit", *options.split()],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=600,
    )

    written = [done.stdout, done.stderr, *map(Path.read_text, tmp_path.glob("report/*"))]
    assert (done.returncode, len(written)) == (1, 4), done.stderr[-2000:]
    assert [text for text in written if "Made&" in text] == []
    assert "B=$A" in done.stdout
