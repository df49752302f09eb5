"""A pytest plugin for `make diagnoses`: run `diagnose --job` after each of the scenarios' tests.

A reproduction's role names the true cause. It must come first for one of the test's jobs, and no
job may be said to have ended of another. A job that completed may have no fatal finding, even by
its log alone.
"""

from collections import Counter

import pytest

import slurmfault

from .inside import NEWER_PYTHON, Staff

TARGET = 0.95
MOST_JOBS = 6
# A scenario's own fault or clean-up may end a job in one of these ways, whatever its role names.
BY_STATE = {
    "CANCELLED": "cancelled",
    "TIMEOUT": "time-limit",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "node-failure",
    "OUT_OF_MEMORY": "host-oom",
}


def pytest_collection_modifyitems(items):
    for item in items:
        if slurmfault.Cluster().slurm == "20.11":
            marks = item.iter_markers("slurmfault_site")
            own = next((m.kwargs["modules"] for m in marks if "modules" in m.kwargs), {})
            item.add_marker(pytest.mark.slurmfault_site(modules=own | NEWER_PYTHON), append=False)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_call(item):
    yield
    role, cluster = item.get_closest_marker("slurmfault_role"), item.funcargs.get("fault_cluster")
    if not (role and cluster):
        return
    cluster._instance.timeline.heal(built_in=True)
    kind, *causes = role.args
    jobs = cluster.jobs()[-MOST_JOBS:]
    if kind in ("control", "mitigation"):
        logs = (
            job.attempts[-1].output for job in jobs if job.state == "COMPLETED" and job.attempts
        )
        fatal = [
            f.excerpt for log in logs for f in slurmfault.diagnose(text=log).findings if f.fatal
        ]
        item.user_properties.append(("diagnosis", ("false" if fatal else "clean", str(fatal))))
    elif kind == "reproduces" and causes and jobs:
        item.user_properties.append(("diagnosis", _scored(Staff(cluster), jobs, causes)))


def _scored(staff, jobs, causes):
    firsts, wrong = [], []
    for job in jobs:
        report = staff.diagnose(job.id, user="root")
        firsts += [each["signature"] for each in report["findings"][:1]]
        ends = {task["cause"]: BY_STATE.get(task["state"]) for task in report["tasks"]}
        fatal = (each for each in report["findings"] if each["fatal"])
        wrong += [
            f"{each['signature']}: {each['excerpt']}"
            for each in fatal
            if not {each["signature"], *(c["signature"] for c in each["consequences"])}
            & {*causes, ends.get(each["signature"])}
        ]
    verdict = "wrong" if wrong else "first" if {*firsts} & {*causes} else "missed"
    if all(job.state == "COMPLETED" and not {*job.signatures} & {*causes} for job in jobs):
        verdict = "of a command" if verdict == "missed" else verdict  # its jobs had no trouble
    return verdict, f"{causes}, but {wrong or firsts} for {[job.state for job in jobs]}"


def _outcomes(config):
    reports = config.pluginmanager.get_plugin("terminalreporter").stats.get("passed", ())
    found = ((report.nodeid, dict(report.user_properties).get("diagnosis")) for report in reports)
    return [(test, *outcome) for test, outcome in found if outcome]


def pytest_sessionfinish(session):
    counts = Counter(verdict for _, verdict, _ in _outcomes(session.config))
    scored = counts["first"] + counts["missed"]
    if counts["wrong"] or counts["false"] or counts["first"] < TARGET * scored:
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    outcomes = _outcomes(config)
    for test, verdict, detail in sorted(outcomes):
        if verdict not in ("first", "clean"):
            terminalreporter.line(f"{verdict} {test}: {detail}")
    terminalreporter.line(f"diagnose: {dict(Counter(verdict for _, verdict, _ in outcomes))}")
