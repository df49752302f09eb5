"""`--slurmfault-html`. The evidence rides on each test's report, which xdist passes on."""

from collections.abc import Generator
from pathlib import Path

import pytest

from slurmfault._base.errors import SlurmfaultError, UsageError
from slurmfault._cluster import evidence
from slurmfault._plugin.worker import TIMELINE
from slurmfault._report import page

_WORST_FIRST = ("failed", "error")
_LONGEST_FAILURE = 4000


class PageWriter:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._path = path
        self._is_worker = hasattr(config, "workerinput")
        self._cases: dict[str, page.Case] = {}
        self._farewell = ""
        try:
            page.FILE.require_writable(path)
        except UsageError as error:
            raise pytest.UsageError(f"--slurmfault-html: {error}") from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        __tracebackhide__ = True
        if TIMELINE in item.stash:
            item.stash[TIMELINE].note_saves()
        yield

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if "fault_cluster" in getattr(item, "fixturenames", ()):
            collected = None
            if report.when == "call" and TIMELINE in item.stash:
                try:
                    collected = evidence.collect(item.stash[TIMELINE].session)
                except SlurmfaultError as error:
                    report.sections.append(("slurmfault", f"No evidence for the page: {error}"))
            report.__dict__["slurmfault_evidence"] = collected
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._is_worker or not hasattr(report, "slurmfault_evidence"):
            return
        if report.when == "call" or not report.passed:
            earlier = self._cases.get(report.nodeid)
            kept = earlier.evidence if earlier else report.slurmfault_evidence
            self._cases[report.nodeid] = _case(report, kept)

    def pytest_sessionfinish(self) -> None:
        if self._is_worker:
            return
        cases = sorted(self._cases.values(), key=lambda c: (c.outcome not in _WORST_FIRST, c.name))
        notes = [] if cases else ["No test that uses fault_cluster was run."]
        columns = ("Test", "Outcome", "What happened")
        try:
            content = page.Page(title="slurmfault tests", columns=columns, cases=cases, notes=notes)
            page.write(content, self._path)
            self._farewell = f"the evidence is in {self._path}"
        except UsageError as error:
            self._farewell = str(error)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line(f"slurmfault: {self._farewell}")


def _case(report: pytest.TestReport, collected: evidence.Evidence | None) -> page.Case:
    outcome: str = "error" if report.failed and report.when != "call" else report.outcome
    if hasattr(report, "wasxfail"):
        outcome = "xfailed" if report.skipped else "xpassed"
    role = dict(report.user_properties).get("slurmfault_role")
    attempts = [a for job in (collected["jobs"] if collected else ()) for a in job["attempts"]]
    states = dict.fromkeys(attempt["state"] for attempt in attempts)
    signatures = dict.fromkeys(name for attempt in attempts for name in attempt["signatures"])
    parts = [str(role or ""), ", ".join(states), ", ".join(signatures)]
    details = {} if report.passed else {"Why": report.longreprtext[-_LONGEST_FAILURE:]}
    return page.Case(
        report.nodeid, outcome, " \u00b7 ".join(filter(None, parts)), collected, details
    )
