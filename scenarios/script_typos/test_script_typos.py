import pytest

import slurmfault
from slurmfault import scenario

RIGHT = "sweep cpus=4 unbuffered --rate=0.1\n"


class Script:
    """job.sbatch in the cluster, with edits."""

    def __init__(self, cluster, scratch):
        self.cluster, self.scratch = cluster, scratch
        cluster.upload("job.sbatch", "report.py")

    def replace(self, old, new):
        text = self.cluster.read_text("job.sbatch")
        assert old in text
        self.cluster.write_text("job.sbatch", text.replace(old, new))

    def mistakes(self):
        """What `slurmfault diagnose --script` finds."""
        self.cluster.download("job.sbatch", self.scratch)
        findings = slurmfault.diagnose(script=self.scratch / "job.sbatch").findings
        return [finding.signature for finding in findings]

    def output(self, *options):
        return self.cluster.sbatch("job.sbatch", *options).wait(timeout=60).output


@pytest.fixture
def script(fault_cluster, tmp_path):
    return Script(fault_cluster, tmp_path)


@scenario.control
def test_the_script_is_right_as_it_is(script):
    assert (script.output(), script.mistakes()) == (RIGHT, [])


class TestLateDirective:
    @pytest.fixture(autouse=True)
    def _typo(self, script):
        script.replace("#SBATCH --cpus", "set -e\n#SBATCH --cpus")

    @scenario.reproduces
    def test_the_job_gets_one_cpu_and_no_warning(self, script):
        assert script.output() == RIGHT.replace("cpus=4", "cpus=1")
        assert script.mistakes() == ["late-directive"]

    @scenario.mitigation
    def test_moving_the_command_below_the_directives(self, script):
        script.replace("set -e\n#SBATCH --cpus-per-task=4", "#SBATCH --cpus-per-task=4\nset -e")

        assert (script.output(), script.mistakes()) == (RIGHT, [])


class TestVariable:
    @pytest.fixture(autouse=True)
    def _typo(self, script):
        script.replace("=sweep", "=$NAME")

    @scenario.reproduces
    def test_an_exported_variable_is_not_expanded(self, script):
        job = script.cluster.sbatch("job.sbatch", env={"NAME": "sweep"}).wait(timeout=60)

        assert job.output == RIGHT.replace("sweep", "$NAME")
        assert script.mistakes() == ["variable-in-directive"]

    @scenario.mitigation
    def test_passing_the_option_on_the_command_line(self, script):
        script.replace("#SBATCH --job-name=$NAME\n", "")

        assert (script.output("--job-name=sweep"), script.mistakes()) == (RIGHT, [])


class TestContinuation:
    @pytest.fixture(autouse=True)
    def _typo(self, script):
        script.replace("\\\n", "\\ \n")

    @scenario.reproduces("command-not-found")
    def test_a_space_after_the_backslash_makes_the_option_a_command(self, script):
        assert "--rate=0.1: command not found" in script.output()
        assert script.mistakes() == ["lost-continuation"]

    @scenario.mitigation("command-not-found")
    def test_deleting_the_space(self, script):
        script.replace("\\ \n", "\\\n")

        assert (script.output(), script.mistakes()) == (RIGHT, [])


class TestInterpreterFlag:
    @pytest.fixture(autouse=True)
    def _typo(self, script):
        script.replace("-u report.py", "report.py -u")

    @scenario.reproduces
    def test_the_flag_goes_to_the_script_and_python_still_buffers(self, script):
        assert script.output() == RIGHT.replace("unbuffered", "buffered -u")
        assert script.mistakes() == ["misplaced-interpreter-flag"]

    @scenario.mitigation
    def test_moving_the_flag_before_the_scripts_name(self, script):
        script.replace("report.py -u", "-u report.py")

        assert (script.output(), script.mistakes()) == (RIGHT, [])


class TestPastedDash:
    @pytest.fixture(autouse=True)
    def _typo(self, script):
        script.replace("--cpus", "\N{EN DASH}cpus")

    @scenario.reproduces("bad-sbatch-option")
    def test_a_web_page_made_one_dash_of_two_hyphens(self, script):
        assert "Invalid directive" in script.cluster.run("sbatch job.sbatch").stderr
        assert script.mistakes() == ["pasted-character"]

    @scenario.mitigation("bad-sbatch-option")
    def test_typing_the_hyphens(self, script):
        script.replace("\N{EN DASH}", "--")

        assert (script.output(), script.mistakes()) == (RIGHT, [])
