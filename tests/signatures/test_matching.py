"""What a log shows, in each wording and however it arrives."""

import bz2
import gzip
import io
import itertools
import lzma
import re
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slurmfault._signatures import findings_in, render_findings, signature_ids, signatures_in
from slurmfault._signatures.catalog import built_in
from slurmfault._signatures.causes import Causes
from slurmfault._signatures.matcher import built_in_matcher
from slurmfault._signatures.source import CHUNK_SIZE, LONGEST_ROW, Source

STALE = "OSError: [Errno 116] Stale file handle\n"
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n"
CANCELLED = "slurmstepd: error: *** STEP 7.0 ON n4 CANCELLED AT 2024-02-01T08:00:00 ***\n"


def read_wordings():
    text = Path(__file__).with_name("wordings.txt").read_text()
    for block in text.split("\n=== ")[1:]:
        heading, *lines = block.splitlines()
        causes = [word for word in heading.split() if word not in ("each", "none")]
        for log in lines if heading.startswith("each") else ["\n".join(lines)]:
            yield log + "\n", causes


WORDINGS = list(read_wordings())


def find(content, chunk_size=CHUNK_SIZE):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    reading = built_in_matcher().read(Source(stream, chunk_size).blocks())
    return Causes(reading, "log", built_in()).findings


def causes_in(content):
    """In order of their lines."""
    return [each.signature for each in sorted(find(content), key=lambda each: each.line)]


def misread(damage):
    results = ((log, causes, causes_in(damage(log))) for log, causes in WORDINGS)
    return [result for result in results if result[1] != result[2]]


def each_line(change):
    return lambda log: "".join(f"{change(line)}\n" for line in log.splitlines())


def cut(line, width):
    return [line[start : start + width] for start in range(0, len(line), width)]


def test_every_wording_gives_its_causes():
    assert misread(lambda log: log) == []


HARMLESS = [
    "Running on gpu041",
    "Partition: gpu",
    "Loading cuda/12.1",
    "Currently Loaded Modules: 1) gcc/12.2.0  2) openmpi/4.1.5  3) cuda/12.1  4) python/3.11",
    "CUDA_VISIBLE_DEVICES=0,1",
    "Using device: cuda",
    "Please write to the help desk if you have a question, or if you may need more time.",
    "Warning: no terminal",
    "Write to the help desk if you have a question, or if you may need more time",
    "Warning: no access to tty (Bad file descriptor), thus no job control in this shell",
    "INFO: the scratch folder might be purged after thirty days, to avoid a full disk",
    "Job started at Mon Mar  3 10:00:00 UTC 2025",
    "done",
    "==============================================================",
]


@pytest.mark.parametrize("line", HARMLESS)
def test_harmless_lines_around_a_log_do_not_change_its_answer(line):
    def answer(log):
        return [(each.signature, each.certain, each.fatal) for each in find(log)]

    changed = [log for log, _ in WORDINGS if answer(f"{line}\n{log}{line}\n") != answer(log)]

    assert changed == []


def test_every_signature_has_a_wording():
    assert {cause for _, causes in WORDINGS for cause in causes} == set(signature_ids())


DAMAGE = {
    "colour": each_line(lambda line: re.sub(r"\S+", "\x1b[1;31m\\g<0>\x1b[0m", line)),
    "colour with e for escape": each_line(lambda line: f"e[2me[33m(raylet)e[0m {line}e[0m"),
    "colour with carets": each_line(lambda line: re.sub(r"\S+", "^[[31m\\g<0>^[[0m", line)),
    "colour without escape": each_line(lambda line: f"[31m{line}[0m"),
    "colour cut short": each_line(lambda line: f"\x1b[1;3 {line}"),
    "rank": each_line(lambda line: f"[rank12]: {line}"),
    "srun label": each_line(lambda line: f" 3: {line}"),
    "ray": each_line(lambda line: f"(Trainer pid=81, ip=192.0.2.4) {line}"),
    "bat gutter": each_line(lambda line: f"  104 \u2502 {line}"),
    "cat -n": each_line(lambda line: f"   104\t{line}"),
    "mail": each_line(lambda line: f"> > {line}"),
    "curly quotes": lambda log: log.replace("'", "\u2019").replace('"', "\u201d"),
    "no-break spaces": lambda log: log.replace(" ", "\u00a0"),
    "wrapped at words": each_line(lambda line: "\n> ".join(textwrap.wrap(line, 72))),
    "wrapped narrowly": each_line(lambda line: "\n".join(textwrap.wrap(line, 45))),
    "wrapped anywhere": each_line(lambda line: "\n    \u2502 ".join(cut(line, 60))),
    "wrapped, then labelled": each_line(lambda line: "\n[rank0]: ".join(cut(line, 80))),
    "double spaced": lambda log: log.replace("\n", "\n\n"),
    "progress bar": lambda log: " 10%|#   | 1/10\r 20%|##  | 2/10\r" + log,
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "no final line feed": lambda log: log[:-1],
    "utf-8 with mark": lambda log: log.encode("utf-8-sig"),
    "utf-16": lambda log: log.encode("utf-16"),
    "utf-16 without mark": lambda log: log.encode("utf-16-be"),
    "utf-32": lambda log: log.encode("utf-32"),
    "latin-1": lambda log: f"d\u00e9but\n{log}".encode("latin-1"),
    "nul run": lambda log: "\0" * 5000 + log,
    "gzip": lambda log: gzip.compress(log.encode("utf-16")),
    "bzip2": lambda log: bz2.compress(log.encode()),
    "xz": lambda log: lzma.compress(log.encode(), preset=0),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_log_gives_the_same_causes(damage):
    assert misread(DAMAGE[damage]) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("rows", [0, 5000])
def test_an_excerpt_keeps_its_accents(encoding, rows):
    line = "ls: cannot access \u2018r\u00e9sultats\u2019: Stale file handle"
    (finding,) = find(("la premi\u00e8re partie du calcul\n" * rows + line).encode(encoding))
    assert finding.excerpt == line


def test_a_message_glued_to_another_line_is_found():
    assert causes_in("@ Base ./event.jl:31" + OOM[:-1] + STALE) == ["host-oom", "stale-file-handle"]


def test_a_wrapped_message_is_found_deep_in_a_log():
    (finding,) = find("step\n" * 5000 + "ls: cache: Stale fi\nle handle\n")
    assert (finding.signature, finding.line) == ("stale-file-handle", 5001)


@pytest.mark.parametrize("offset", range(-30, 5, 3))
def test_a_message_is_found_anywhere_in_an_enormous_line(offset):
    (finding,) = find("start\n" + "." * (3 * LONGEST_ROW + offset) + STALE[:-1] + "." * 9000)
    assert (finding.signature, finding.line, finding.count) == ("stale-file-handle", 2, 1)
    assert "handle" in finding.excerpt
    assert len(finding.excerpt) < 250


def test_lines_are_numbered_by_line_feeds():
    (finding,) = find("one\r\n1%\r2%\r3%\n" + STALE)
    assert (finding.line, finding.excerpt) == (3, STALE.strip())


def test_a_file_without_line_feeds_is_numbered_by_carriage_returns():
    (finding,) = find(("one\n" + STALE * 2).replace("\n", "\r"))
    assert (finding.line, finding.count) == (2, 2)


def test_repeats_are_one_finding_with_a_count():
    (finding,) = find("".join(f"step {n}\n[rank{n}]: {STALE}" for n in range(20000)))
    assert (finding.line, finding.count) == (2, 20000)


@pytest.mark.parametrize("look_alikes", [400, 700, 12_000])
def test_a_real_error_is_found_after_any_number_of_look_alikes(look_alikes):
    log = "".join(f"+ echo retry {n} if No space left on device\n" for n in range(look_alikes))
    log += "cp: error writing 'ckpt.pt': No space left on device\n" + "step\n" * 9000

    assert [(each.signature, each.line) for each in find(log)] == [("disk-full", look_alikes + 1)]


def test_a_longer_phrase_is_found_inside_a_flood_of_its_own_end():
    flood = "".join(f"job.sh: line {n}: fit: command not found\nstep\n" for n in range(1500))

    causes = causes_in(flood + "job.sh: line 2: module: command not found\n" + flood)

    assert causes == ["command-not-found", "module-unavailable"]


def test_a_new_cause_is_not_lost_among_repeats_of_a_similar_one():
    log = "cp: error writing 'a': Argument list too long\n" * 3000
    log += "\n" * 20 + "bash: /bin/ls: Argument list too long\n"
    assert causes_in(log) == ["filesystem-e2big", "exec-e2big"]


def test_a_failed_exec_is_not_lost_among_thousands_of_missing_files():
    names = map("".join, itertools.permutations("abcdefg"))
    log = "".join(f"cat: {name}: No such file or directory\n" for name in names)
    log += "slurmstepd: error: execve(): fit: No such file or directory\n"
    assert causes_in(log) == ["command-not-found"]


def test_a_consequence_is_shown_under_its_cause_even_if_written_just_before_it():
    (finding,) = find(CANCELLED + OOM)
    assert finding.signature == "host-oom"
    assert [(each.signature, each.line) for each in finding.consequences] == [("cancelled", 1)]


def test_a_much_later_error_does_not_explain_a_cancellation():
    assert causes_in(CANCELLED + "step\n" * 100 + STALE) == ["cancelled", "stale-file-handle"]


def test_a_chain_of_consequences_is_shown_under_its_first_cause():
    log = "RuntimeError: CUDA out of memory.\nWatchdog caught collective operation timeout\n"
    (finding,) = find(log + CANCELLED)
    assert [each.signature for each in finding.consequences] == ["nccl-timeout", "cancelled"]


def test_a_warning_that_returns_after_it_resolved_is_reported_where_it_returned():
    blocked = "srun: Job 7 step creation temporarily disabled, retrying\n"
    (finding,) = find(blocked + "srun: Step created for job 7\n" + blocked)
    assert (finding.line, finding.count) == (3, 1)


def test_a_bare_kill_is_a_guess_that_other_evidence_replaces():
    assert [(each.signature, each.certain) for each in find("Killed\n")] == [("host-oom", False)]
    assert [(each.signature, each.certain) for each in find("Killed\n" + CANCELLED)] == [
        ("cancelled", True)
    ]


def test_a_guess_still_shows_after_an_error_that_the_job_survived():
    log = "job.sh: line 3: nvidia-smi: command not found\nKilled\n"
    assert [(each.signature, each.certain) for each in find(log)] == [
        ("host-oom", False),
        ("command-not-found", True),
    ]


@pytest.mark.parametrize("reason", ["", "DUE TO TASK FAILURE "])
def test_a_step_that_a_task_brought_down_is_shown_at_that_tasks_line(reason):
    task = "srun: error: n4: task 2: Aborted"
    (finding,) = find(f"{task}\n{CANCELLED[:-4]}{reason}***\n")
    assert (finding.signature, finding.excerpt) == ("task-failed", task)
    assert [each.signature for each in finding.consequences] == ["cancelled"]


@pytest.mark.parametrize(
    ("log", "advised", "not_advised"),
    [
        ("72 PD (ReqNodeNotAvail, Reserved for maintenance)", "Wait", "scontrol release"),
        ("72 PD (Nodes required for job are DOWN, DRAINED)", "Wait", "scontrol release"),
        ("72 PD (JobHeldAdmin)", "only they can release", "scontrol release"),
        ("72 PD (DependencyNeverSatisfied)", "--kill-on-invalid-dep=yes", "scontrol release"),
        ("java.lang.OutOfMemoryError: Java heap space", "-Xmx", "Raise --mem"),
        ("error: execve(): /spool/job1/slurm_script: No such file or directory", "#!", "--export"),
        ("job.sh: 4: source: not found", "#!/bin/bash", "--export"),
        ('Cannot run program "sbatch": error=2, No such file or directory', "login", "--export"),
        (
            'Cannot run program "sbatch" (in directory "/w"): error=2, No such file or directory',
            "login",
            "--export",
        ),
        ("srun: error: execve(): fit: No such file or directory", "--export=ALL", "login"),
        ("7 PD (launch failed requeued held)", "scontrol release", "Wait"),
        ("Unable to create step for job 7: More processors requested", "SLURM_*", "--overlap"),
        ("srun: error: cannot find mpi plugin for mpi/pmix", "from that list", "--mpi=pmix"),
    ],
)
def test_the_advice_follows_the_wording(log, advised, not_advised):
    (finding,) = find(log)
    assert advised in " ".join(finding.fixes)
    assert not_advised not in " ".join(finding.fixes)


def test_a_julia_log_leads_to_the_julia_scenario():
    (finding,) = find("SystemError: futimes: Stale file handle\n @ Base ./loading.jl:3698\n")
    assert finding.reproduce == "slurmfault reproduce julia_precompile"
    assert find(STALE)[0].reproduce == "slurmfault reproduce stale_nfs_handle"


LOOK_ALIKES = "".join(
    f"cat: {n}: No such file or directory\nkey {n} not found\n" for n in range(1500)
)


def test_failures_are_found_inside_a_flood_of_look_alikes():
    failure = "\n" * 20 + "error: execve(): fit: No such file or directory\n" + STALE
    assert causes_in(LOOK_ALIKES + failure + LOOK_ALIKES) == [
        "command-not-found",
        "stale-file-handle",
    ]


def test_a_logs_last_lines_are_judged_even_if_they_share_their_phrases_with_a_flood():
    assert causes_in(LOOK_ALIKES + "job.sh: 7: samtools: not found\n") == ["command-not-found"]


def test_a_jobs_signatures_include_consequences_but_no_guesses():
    assert signatures_in(STALE + OOM + CANCELLED) == ("stale-file-handle", "host-oom", "cancelled")
    assert signatures_in("Killed\n") == ()


def test_nothing_in_a_log_reaches_the_terminal_as_a_control_code():
    log = "\x1b]0;title\x07\x1b[2J\x9b31m\x1bc\x08\u202e" + STALE
    text = render_findings(findings_in(log, "\x1b[31mname"))
    assert "Stale file handle" in text
    assert text.replace("\n", "").isprintable()


PHRASES = [phrase for entry in built_in().values() for r in entry.rules for phrase in r.phrases]
PIECES = st.one_of(
    st.binary(max_size=20),
    st.sampled_from([log.encode() for log, _ in WORDINGS]),
    st.sampled_from([phrase.encode() for phrase in PHRASES]),
    st.sampled_from([b"\n", b"\r", b"\r\n", b"\0", b"\x1b[", b"\x1b[0m", b"\xff\xfe", b"\n" * 20]),
    st.sampled_from([b"\x1f\x8b\x08", b"x" * (LONGEST_ROW - 9), b"\n" * 1990, b"Stale file"]),
)
LOGS = st.lists(PIECES, max_size=14).map(b"".join)
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@SEEDED
@given(LOGS)
def test_no_bytes_crash_it_or_reach_the_terminal(content):
    assert render_findings(find(content)).replace("\n", "").isprintable()


@SEEDED
@given(LOGS, st.integers(1, 5000), st.booleans())
def test_the_chunk_size_changes_nothing(content, chunk_size, as_utf_16):
    # The encoding is told from the first 16 KB, which are therefore read as one chunk.
    content = (b"starting " * 31 + b"\n") * 60 + content
    if as_utf_16:
        content = content.decode("latin-1").encode("utf-16")
    assert find(content, chunk_size) == find(content)
