"""The installers find a private index and trust its certificate, by the user's own settings."""

import pytest

from slurmfault import UsageError
from slurmfault._software import conda, pip
from slurmfault._software.layout import Target
from slurmfault._software.pip_settings import PipSettings

pytestmark = pytest.mark.usefixtures("no_user_settings")


@pytest.fixture
def pip_install(tmp_path, make_wheel):
    make_wheel("tool")

    def install():
        tree, target = tmp_path / "tree", Target("3.9", "2.31", "x86_64")
        pip.install(
            PipSettings(tmp_path), "tool", tree=tree, target=target, python="/py", what="it"
        )
        assert (tree / "lib/python3.9/site-packages/tool/__init__.py").is_file()
        assert (tree / "bin/tool").read_text().startswith("#!/py\n")

    return install


@pytest.fixture
def conda_install(tmp_path, conda_channel):
    def install(spec):
        tree = tmp_path / "tree"
        conda.install(conda.CondaSettings(), (spec,), tree=tree, prefix="/there", machine="x86_64")
        assert "echo /there" in (tree / "bin/where").read_text()

    return install


def test_pips_configuration_file(pip_install, https_server, tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_CONFIG_FILE")
    (tmp_path / ".config/pip").mkdir(parents=True)
    (tmp_path / ".config/pip/pip.conf").write_text(
        f"[global]\ncert = ~/ca.pem\n[install]\nindex_url = {https_server}/simple\n"
    )

    pip_install()


def test_an_unknown_certificate_is_refused_until_pip_trusts_the_host(
    pip_install, https_server, monkeypatch
):
    monkeypatch.setenv("PIP_INDEX_URL", f"{https_server}/simple")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(UsageError, match="certificate"):
        pip_install()

    monkeypatch.setenv("PIP_TRUSTED_HOST", "127.0.0.1")
    pip_install()


def test_pips_local_wheels_even_beside_a_missing_directory(pip_install, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path}/absent {tmp_path}/simple/tool")

    pip_install()


def test_uvs_own_index_wins_over_pips(pip_install, https_server, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setenv("PIP_INDEX_URL", f"{https_server}/absent")
    (tmp_path / "uv.toml").write_text(f'[[index]]\nurl = "{https_server}/simple"\ndefault = true\n')

    pip_install()


@pytest.mark.parametrize("spec", ["where", "lab::where=1.0"])
def test_condas_configuration_file(spec, conda_install, https_server, tmp_path):
    (tmp_path / ".condarc").write_text(
        f"channels: [lab, defaults]\nchannel_alias: {https_server}\nssl_verify: ~/ca.pem\n"
    )

    conda_install(spec)


def test_an_unknown_certificate_is_refused_until_conda_waives_it(
    conda_install, https_server, monkeypatch
):
    monkeypatch.setenv("CONDA_CHANNELS", f"{https_server}/lab")
    with pytest.raises(UsageError, match="certificate"):
        conda_install("where")

    monkeypatch.setenv("CONDA_SSL_VERIFY", "false")
    conda_install("where")


def test_the_solvers_reason_is_passed_on(conda_install, conda_channel, monkeypatch):
    monkeypatch.setenv("CONDA_CHANNELS", conda_channel.as_uri())

    with pytest.raises(UsageError, match="No candidates were found for where 2"):
        conda_install("where=2")
