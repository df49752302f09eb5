"""A site's own system packages, and its own base image."""

import json
import secrets

import pytest

from slurmfault import Cluster, Site, UsageError
from slurmfault._cli import main
from slurmfault._hosts import images
from slurmfault._site import releases
from slurmfault._site.image import Image

pytestmark = pytest.mark.engine

# A site's image as people make one: its own Slurm, user, software and entry point.
OWN_SOFTWARE = r"""
echo user:x:1000:1000::/home/user:/bin/sh >> /etc/passwd
echo user:x:1000: >> /etc/group
mkdir -p /opt/site/bin
printf '#!/bin/sh\necho "solver $SOLVER_LICENCE"\n' > /opt/site/bin/solver
printf '#!/bin/sh\nexit 1\n' > /opt/site/bin/python3
chmod +x /opt/site/bin/*
"""
OWN_SETTINGS = (
    'ENV PATH=/opt/site/bin:$PATH SOLVER_LICENCE="27000@server 1" SLURM_CONF=/nowhere',
    "USER user",
    'ENTRYPOINT ["false"]',
)
WITH_SLURM = """
apt-get -o Acquire::Check-Valid-Until=false update
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends slurmd slurm-client
"""


@pytest.fixture
def built_here(client):
    """Note an image, and its layers above the shared ones are removed after the test."""
    noted = []
    yield noted.append
    for image in noted:
        for tag in reversed(images.tags(image)[0 if image.base else 2 :]):
            client.api.remove_image(tag)


def test_apt_packages_are_on_every_host_beside_the_usual_tools(client):
    slurm = releases.choose(None)
    images.ensure(client, Image(slurm))
    lower = [client.images.get(tag).id for tag in images.tags(Image(slurm))[:2]]
    tools = "time git rsync bc file xz zip unzip"

    with Cluster(Site(apt=["tcsh"])) as cluster:
        assert cluster.run("srun -N2 tcsh -c 'echo $shell:t'").stdout == "tcsh\n" * 2
        assert len(cluster.run(f"type -P {tools}").stdout.split()) == len(tools.split())

    history = client.api.history(images.tag(Image(slurm, apt=("tcsh",))))
    assert set(lower) <= {step["Id"] for step in history}


@pytest.mark.parametrize(
    ("script", "line", "reason"),
    [
        (
            'echo \'ID="rocky"\nPRETTY_NAME="Rocky Linux 9"\' > /usr/lib/os-release',
            "",
            "holds Rocky Linux 9, and slurmfault needs Debian or Ubuntu",
        ),
        ("rm /etc/os-release", "", "holds an unknown system"),
        (":", "VOLUME /etc/slurm", "declares the VOLUME /etc/slurm"),
        (
            "echo 'echo slurm 25.05.1' > /usr/local/bin/sinfo; chmod +x /usr/local/bin/sinfo",
            "",
            "has Slurm 25.05, but no slurmctld on its PATH",
        ),
    ],
    ids=["rocky", "unknown", "volume", "client-only"],
)
def test_an_unusable_base_is_refused(debian, derive, script, line, reason):
    with pytest.raises(UsageError, match=reason):
        Cluster(Site(base_image=derive(debian, script, line))).__enter__()


def test_a_base_that_is_nowhere_is_refused(registry):
    name = f"{registry.address}/{secrets.token_hex(4)}:1"

    with pytest.raises(UsageError, match=rf"no base_image '{name}', and cannot pull it: .*unknown"):
        Cluster(Site(base_image=name)).__enter__()


@pytest.mark.heavy
@pytest.mark.parametrize("slurm_script", [WITH_SLURM, ""], ids=["with-slurm", "without"])
def test_a_cluster_runs_the_release_and_software_of_its_base(
    debian, derive, built_here, slurm_script, tmp_path, capsys
):
    site = Site(base_image=derive(debian, slurm_script + OWN_SOFTWARE, *OWN_SETTINGS))
    release = releases.choose(None)
    another = next(name for name in releases.RELEASES if name != release)

    with Cluster(site, slurm=another) as cluster:
        built_here(images.of_site(site, another))
        assert cluster.slurm == release
        assert f" {release}." in cluster.run("sinfo --version").stdout
        cluster.write_text("job.sh", "#!/bin/sh\nsrun solver\n")
        job = cluster.sbatch("job.sh", "--nodes=2").wait(timeout=60)

    assert job.output == "solver 27000@server 1\n" * 2

    (tmp_path / "job.sh").write_text("#!/bin/sh\nsrun solver\n")
    options = [f"--base-image={site.base_image}", f"--slurm={another}", "--faults=stripped-env"]
    main(["check", str(tmp_path / "job.sh"), *options, "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (report["baseline"]["passed"], report["slurm"]) == (True, release)
