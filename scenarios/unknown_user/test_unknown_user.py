from dataclasses import dataclass

from slurmfault import faults, scenario, when


@dataclass(frozen=True)
class ForgottenUser(faults.Fault):
    """The node can no longer look the user up, as when its LDAP client dies."""

    node: str

    def apply(self, context):
        def edit(expression):
            context.run(f"sed -i '{expression}' /etc/passwd", on=self.node, user="root")

        context.on_heal(lambda: edit("s/^#user:/user:/"))
        edit("s/^user:/#user:/")


def run(cluster, *options):
    cluster.upload("work.sbatch")
    return cluster.sbatch("work.sbatch", *options).wait(timeout=60)


@scenario.control("user-lookup")
def test_a_node_knows_the_user(fault_cluster):
    assert run(fault_cluster).output == "user ran on c1\n"


@scenario.reproduces("user-lookup")
def test_slurm_starts_the_job_but_its_programs_cannot_name_the_user(fault_cluster):
    fault_cluster.inject(ForgottenUser("c1"), when.job_state("RUNNING"))

    job = run(fault_cluster)

    assert (job.state, job.attempts[0].nodes) == ("FAILED", ("c1",))


@scenario.mitigation("user-lookup")
def test_excluding_that_node(fault_cluster):
    fault_cluster.inject(ForgottenUser("c1"), when.job_state("RUNNING"))

    job = run(fault_cluster, "--exclude=c1")

    assert (job.state, job.output) == ("COMPLETED", "user ran on c2\n")
