"""What `--script` finds, and the correct scripts that it must leave alone."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurmfault._signatures import findings_in_script

MISTAKES = [
    ("#SBATCH --export=A=1,B\nsrun python fit.py", "export-without-all", 2),
    ("#SBATCH --export NONE\ntime srun python fit.py", "export-without-all", 2),
    ("sbatch -N 2 \\\n  --export=A=$A,B=2 \\\n  job.sh", "export-without-all", 3),
    ("id=$(sbatch --parsable --export=A=1 job.sh)", "export-without-all", 2),
    ("srun --export=A=1 python fit.py", "export-without-all", 2),
    ("sbatch -N 2 \\\n  --time=10\n  --mem=1G \\\n  job.sh", "lost-continuation", 3),
    ("sbatch -N 2 \\ \n  job.sh", "lost-continuation", 2),
    ("sbatch -N 2 \\ # two nodes\n  job.sh", "lost-continuation", 2),
    ("sbatch -N 2 \\\n#  --time=10 \\\n  --mem=1G job.sh", "lost-continuation", 3),
    ("sbatch -N 2 \\\n\n  --mem=1G job.sh", "lost-continuation", 3),
    ("#SBATCH -N 1\r\nhostname\r", "dos-line-endings", 2),
    ("set -e\n#SBATCH --mem=1G", "late-directive", 3),
    ("#SBATCH --account=$PROJECT", "variable-in-directive", 2),
    ("#SBATCH -o ${HOME}/%j.out", "variable-in-directive", 2),
    ("srun julia main.jl 4 --heap-size-hint=7G", "misplaced-interpreter-flag", 2),
    ("python3 fit.py -u > log", "misplaced-interpreter-flag", 2),
    ("java -jar count.jar -Xmx8g", "misplaced-interpreter-flag", 2),
    ("n=$((1<<k))\n#SBATCH --mem=1G", "late-directive", 3),
    ("#SBATCH \u2013mem=1G", "pasted-character", 2),
    ("#SBATCH\u00a0--mem=1G", "pasted-character", 2),
    ("module\u00a0load gcc", "pasted-character", 2),
    ("srun -N 2 \\\n  \u2014ntasks=4 a.out", "pasted-character", 3),
    ("cd \u201cmy run\u201d", "pasted-character", 2),
]

CORRECT = [
    "#SBATCH --export=ALL,A=1\nsrun python fit.py",
    "#SBATCH --export=A=1\npython fit.py  # no srun here",
    "#SBATCH --export=NONE\nunset SLURM_EXPORT_ENV\nsrun python fit.py",
    "#SBATCH --export=A=1\nsrun --export=ALL python fit.py",
    '##SBATCH --export=A=1\nsrun hostname\nsbatch --export="$LIST" job.sh',
    "# a comment\n\n#SBATCH -N 1  # costs $5\n#SBATCH -o %j.out\nhostname\n##SBATCH -N 2",
    "sbatch <<EOF\n#!/bin/bash\n#SBATCH -A $PROJECT\n--flag\nEOF\nhostname",
    "options=(\n  --mem=1G\n  --time=10\n)\nsbatch job.sh",
    'OPTIONS="--mem=1G\n  --time=10"\nhostname # it\'s fine',
    "case $1 in\n  -h|--help) usage ;;\n  -n) count=$2 ;;\nesac",
    "julia --heap-size-hint=7G main.jl --steps 4\npython -u fit.py -u ada",
    "python fit.py && sort -u names",
    "#SBATCH -N 1  # one \u2013 or two\necho \u201cdone\u201d\nplot --title 'a \u2013b\u00a0c'",
]


def lint(content):
    return [(finding.signature, finding.line) for finding in findings_in_script(content)]


@pytest.mark.parametrize(("body", "mistake", "line"), MISTAKES)
def test_a_mistake_is_found_at_its_line(body, mistake, line):
    assert lint(f"#!/bin/bash\n{body}\n".encode()) == [(mistake, line)]


@pytest.mark.parametrize("body", CORRECT)
def test_a_correct_script_has_no_findings(body):
    assert lint(f"#!/bin/bash\n{body}\n".encode()) == []


@pytest.mark.parametrize("start", [b"\n#!/bin/bash\n", b"\xef\xbb\xbf#!/bin/bash\n", b""])
def test_a_batch_script_must_start_with_its_interpreter(start):
    assert lint(start + b"#SBATCH -N 1\nhostname\n") == [("missing-shebang", 1)]


def test_one_mistake_does_not_hide_the_next():
    wrapper = b"#!/bin/bash\nsbatch -N 2 \\\n  --time=10\n  --export=A=1 \\\n  job.sh\n"
    assert lint(wrapper) == [("lost-continuation", 3), ("export-without-all", 4)]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.binary(max_size=6) | st.sampled_from([m[0].encode() for m in MISTAKES])))
def test_no_bytes_crash_it(pieces):
    content = b"".join(pieces)
    assert all(1 <= line <= content.count(b"\n") + 1 for _, line in lint(content))
