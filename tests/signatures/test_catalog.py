"""The built-in catalog, its page, and a site's own entries."""

import subprocess
import sys
from pathlib import Path

import pytest

import slurmfault
from slurmfault._cli._scenarios import by_name
from slurmfault._signatures.catalog import ANY, built_in, topic
from slurmfault._signatures.rules import pattern

ROOT = Path(__file__).parents[2]

LICENCE = """
schema = 1
[[signature]]
id = "licence-server"
symptom = "No licence is free"
fixes = ["Ask for one with --licenses."]
[[signature.rule]]
phrases = ["Licence checkout failed"]
"""


def with_catalog(tmp_path, catalog, log):
    (tmp_path / "site.toml").write_text(catalog)
    return slurmfault.diagnose(text=log, catalogs=[tmp_path / "site.toml"]).findings


def test_every_entry_is_complete_and_consistent():
    for entry in built_in().values():
        assert all((entry.symptom, entry.causes, entry.checks, entry.fixes, entry.non_fixes))
        assert {*entry.follows, *entry.overrides} <= {*built_in(), ANY}
        assert {rule.before for rule in entry.rules} <= {*built_in(), None}
        sources = [s for r in entry.rules for s in (r.line, r.unless, r.near, r.unless_near)]
        sources += [s for advice in entry.advice for s in (advice.line, advice.around)]
        for source in filter(None, sources):
            assert not pattern(source).search(""), source


def test_importing_the_layer_loads_neither_the_catalog_nor_the_search_engine():
    code = "import sys, slurmfault._signatures; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"hyperscan", "slurmfault._signatures.catalog"} & set(modules)


def test_a_site_adds_a_signature(tmp_path):
    (finding,) = with_catalog(tmp_path, LICENCE, "start\nLICENCE checkout\nfailed: -4\n")
    assert (finding.signature, finding.line) == ("licence-server", 2)
    assert finding.fixes == ("Ask for one with --licenses.",)


def test_a_site_adds_wordings_and_advice_to_a_built_in_signature(tmp_path):
    catalog = LICENCE.replace("licence-server", "disk-quota")
    (finding,) = with_catalog(tmp_path, catalog, "Licence checkout failed\nDisk quota exceeded\n")
    assert finding.count == 2
    assert finding.fixes == ("Ask for one with --licenses.", *built_in()["disk-quota"].fixes)


def test_a_sites_advice_also_goes_before_that_for_one_wording(tmp_path):
    catalog = LICENCE.replace("licence-server", "pending-forever")
    (finding,) = with_catalog(tmp_path, catalog, "72 PD (JobHeldUser)\n")
    assert finding.fixes == ("Ask for one with --licenses.", "scontrol release JOBID")


def test_a_site_gives_advice_for_one_wording(tmp_path):
    catalog = LICENCE + "[[signature.advice]]\nline = 'solver'\nfixes = ['Wait.']\n"
    assert with_catalog(tmp_path, catalog, "solver: Licence checkout failed")[0].fixes == ("Wait.",)
    assert with_catalog(tmp_path, catalog, "Licence checkout failed")[0].fixes != ("Wait.",)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("schema = 1", "schema = 2", "has schema 2; this slurmfault reads"),
        ("schema = 1", "", "no schema"),
        ("schema = 1", "schema = ", "line 2"),
        pytest.param("schema = 1", "schema = " + "[" * 5000, "", id="deep"),
        ("fixes", "fix", "Did you mean 'fixes'"),
        ("licence-server", "Licence Server", "id must be"),
        ("[[signature.rule]]", "[signature.rule]", "double brackets"),
        ('symptom = "No licence is free"', "", "needs a symptom"),
        ('["Licence checkout failed"]', '"failed"', "phrases must be a list of strings"),
        ("Licence checkout failed", "-4", "must have 4 to"),
        ("phrases", "line = '('\nphrases", "not a regular expression"),
        ("phrases", "tentative = 1\nphrases", "true or false"),
        ("fixes", "follows = ['oom']\nfixes", "Unknown signature 'oom'"),
    ],
)
def test_a_bad_site_file_is_refused_by_name(tmp_path, old, new, message):
    with pytest.raises(slurmfault.UsageError, match=rf"site\.toml: .*{message}"):
        with_catalog(tmp_path, LICENCE.replace(old, new), "")


@pytest.mark.engine
def test_a_scenario_role_checks_a_sites_own_signature(pytester, monkeypatch, tmp_path):
    (tmp_path / "site.toml").write_text(LICENCE)
    monkeypatch.setenv("SLURMFAULT_CATALOG", str(tmp_path / "site.toml"))
    pytester.makepyfile(
        """
        from slurmfault import scenario

        @scenario.reproduces("licence-server")
        def test_printed(fault_cluster):
            fault_cluster.run("echo Licence checkout failed")

        @scenario.reproduces("licence-server")
        def test_not_printed(fault_cluster):
            fault_cluster.run("echo fine")
        """
    )

    result = pytester.runpytest_subprocess()

    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*test_not_printed*", "*needs the signature 'licence-server'*"])


def test_the_catalog_marks_as_proved_exactly_what_a_scenario_shows():
    real = [scenario for scenario in by_name().values() if not scenario.is_simulated]
    shown = {signature for scenario in real for signature in scenario.shows}

    assert {entry.id for entry in built_in().values() if entry.proved} == shown


def test_a_proved_signature_leads_to_a_scenario_that_reproduces_it():
    scenarios = by_name()
    for entry in (entry for entry in built_in().values() if entry.proved):
        assert entry.scenario, entry.id
        name, _, case = entry.scenario.partition(" ")
        assert entry.id in scenarios[name].signatures("reproduces", "non_fix", case=case), entry.id


def test_every_scenario_and_case_that_the_catalog_names_exists():
    entries = [*built_in().values(), *topic("script").values()]
    named = {part.scenario for entry in entries for part in (entry, *entry.advice) if part.scenario}

    scenarios = by_name()
    cases = {f"{name} {case}" for name in scenarios for case in scenarios[name].cases}
    assert named <= {*scenarios, *cases}
