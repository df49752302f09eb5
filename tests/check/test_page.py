"""The evidence page, as a browser shows it."""

import json
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import pytest

from slurmfault._report import page

HOSTILE = "</pre><script>document.title='taken'</script><img src=x onerror=alert(1)>"
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=1.batch."

# Loads the page in a frame, and prints what a reader would see there.
READER = """<iframe src="page.html" width="1000" height="800"></iframe><pre id="seen"></pre>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  all("details").forEach(details => details.open = true);
  const seen = {
    title: page.title,
    text: page.body.innerText,
    rows: all("tr").slice(1).map(row => [...row.cells].map(cell => cell.innerText)),
    marked: all("mark").map(mark => mark.innerText.trim()),
    active: all("script, img, link, iframe").length,
    isTooWide: page.documentElement.scrollWidth > 1000,
    track: all(".track > *").map(each => {
      const box = each.getBoundingClientRect();
      return {kind: each.className, title: each.title, left: box.left, right: box.right};
    }),
  };
  document.getElementById("seen").textContent = encodeURIComponent(JSON.stringify(seen));
}</script>"""

TESTS = """
from slurmfault import faults, strategies, when

def test_preempted(fault_cluster):
    fault_cluster.write_text("job.sh", "#!/bin/bash\\necho 1 > saved\\necho 2 > saved\\n")
    schedule = [(faults.Preempt(), when.file_op("open", "saved", nth=2))]
    (injection,) = strategies.inject(fault_cluster, schedule)
    fault_cluster.sbatch("job.sh", "--no-requeue").wait()
    assert not injection.hits, "the job was <b>preempted</b>"

def test_without_a_cluster():
    pass
"""


def seen_in_a_browser(folder):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    assert browser, "This test needs chromium on PATH. scripts/test-tools.sh installs it."
    (folder / "reader.html").write_text(READER)
    command = [
        browser,
        *("--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "reader.html").as_uri(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return json.loads(unquote(re.search(r'<pre id="seen">(.*?)</pre>', done.stdout)[1]))


@pytest.fixture
def evidence():
    moments = [(0, "log"), (1, "save"), (2, "fault"), (2.5, "signal"), (3, "end")]
    moments += [(6, "log"), (9, "end")]
    filler = "fine\n" * 1000
    attempts = [
        {"state": "PREEMPTED", "nodes": ["c1"], "output": f"{HOSTILE}\n{'x' * 1500}\n"},
        {"state": "OUT_OF_MEMORY", "nodes": ["c2"], "output": f"{filler}\x1b[31m{OOM}\n{filler}"},
    ]
    return {
        "slurm": "24.11",
        "shortened_timers": [],
        "jobs": [{"id": "1", "number": 1, "name": HOSTILE, "attempts": attempts}],
        "jobs_left_out": 0,
        "commands": [{"command": HOSTILE, "returncode": 1, "stdout": "\udcff", "stderr": ""}],
        "timeline": [
            {"seconds": seconds, "kind": kind, "text": f'"{HOSTILE}', "job": 1, "host": "c1"}
            for seconds, kind in moments
        ],
    }


def test_the_page_shows_verdicts_timeline_and_marked_logs_and_keeps_text_as_text(
    tmp_path, evidence
):
    case = page.Case("oom", "failed", HOSTILE, evidence, {"Fix": HOSTILE})
    content = page.Page(title=HOSTILE, columns=("a", "b", "c"), cases=[case], notes=[HOSTILE])
    page.write(content, tmp_path / "page.html")

    seen = seen_in_a_browser(tmp_path)

    assert (seen["title"], seen["active"], seen["isTooWide"]) == (HOSTILE, 0, False)
    assert seen["rows"] == [["oom", "failed", HOSTILE]]
    assert seen["marked"] == [OOM]
    assert "lines left out" in seen["text"]
    first, second, save, signal, fault = seen["track"]
    assert first["title"].startswith("attempt 1 on c1 PREEMPTED")
    assert first["left"] < save["left"] < fault["left"] < signal["left"] < first["right"]
    assert first["right"] < second["left"] < second["right"]


@pytest.mark.engine
def test_pytest_writes_the_page_under_xdist(tmp_path):
    (tmp_path / "test_own.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-n", "2", "--slurmfault-html", "page.html"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    assert "1 failed, 1 passed" in done.stdout
    seen = seen_in_a_browser(tmp_path)
    assert [row[:2] for row in seen["rows"]] == [["test_own.py::test_preempted", "failed"]]
    assert "the job was <b>preempted</b>" in seen["text"]
    assert "DUE TO PREEMPTION" in seen["marked"][0]
    kinds = {each["kind"] for each in seen["track"]}
    assert kinds == {"attempt cut", "mark save", "mark signal", "mark fault"}
