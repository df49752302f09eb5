"""Specs as conda takes them, and what `conda activate` would set."""

import pytest

from slurmfault import Cluster, Site, UsageError
from slurmfault._software import conda

ACTIVATE = r"""
echo Activating
export TOOL_PATH="$CONDA_PREFIX/share/tool" CONDA_BACKUP_X=1
export TOOL_TEXT=$'a "b" \'c\' $(d) \\ ]] \xc3\xa9\nline'
export PATH="$CONDA_PREFIX/bin.AVX2:$PATH"
export LD_LIBRARY_PATH="$CONDA_PREFIX/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export JULIA_DEPOT_PATH="$CONDA_PREFIX/share/julia:$JULIA_DEPOT_PATH"
"""
TEXT = "a \"b\" 'c' $(d) \\ ]] \xe9\nline"


@pytest.mark.parametrize(
    ("spec", "build"),
    [
        ("tool=*=nompi_h*", "nompi_h1"),
        ("tool>=1.0=mpi_*", "mpi_h2"),
        ("tool 1.0 nompi_h1", "nompi_h1"),
        ("lab/noarch::tool=1.0=mpi_h2", "mpi_h2"),
        ("tool[channel=lab, build='nompi*']", "nompi_h1"),
        ("*::tool[build=mpi*]", "mpi_h2"),
    ],
)
def test_a_spec_chooses_its_build(
    make_conda_package, no_user_settings, tmp_path, monkeypatch, spec, build
):
    for each in ("nompi_h1", "mpi_h2"):
        make_conda_package("tool", {"build": each}, build=each)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", tmp_path.as_uri())
    monkeypatch.setenv("CONDA_CHANNELS", "lab")

    conda.install(
        conda.CondaSettings(), (spec,), tree=tmp_path / "tree", prefix="/x", machine="x86_64"
    )

    assert (tmp_path / "tree/build").read_text() == build


@pytest.mark.engine
def test_activation_reaches_jobs_logins_and_modules(make_conda_package, own_cache, monkeypatch):
    files = {
        "etc/conda/activate.d/tool.sh": ACTIVATE,
        "etc/conda/env_vars.d/tool.json": '{"TOOL_MODE": "fast"}',
    }
    monkeypatch.setenv("CONDA_CHANNELS", make_conda_package("tool", files).as_uri())
    site = Site(nodes=1, conda=["tool"], modules={"tool/2": {"conda": ["tool"]}})
    default, module = "/opt/software/default", "/opt/software/tool/2"

    def seen_by(launcher):
        result = cluster.run(f"{launcher} /usr/bin/env -0")
        assert (result.returncode, result.stderr) == (0, "")
        return dict(entry.split("=", 1) for entry in result.stdout.split("\0")[:-1])

    with Cluster(site) as cluster:
        for launcher in ("", "srun", "env -i bash -lc '\"$@\"' -"):
            seen = seen_by(launcher)
            assert (seen["TOOL_PATH"], seen["TOOL_MODE"]) == (f"{default}/share/tool", "fast")
            assert (seen["TOOL_TEXT"], seen["LD_LIBRARY_PATH"]) == (TEXT, f"{default}/lib")
            assert seen["PATH"].startswith(f"{default}/bin.AVX2:/opt/projects/default/bin:")
            assert seen["JULIA_DEPOT_PATH"] == f"/shared/home/.julia:{default}/share/julia:"
            assert "CONDA_BACKUP_X" not in seen

        loaded = seen_by("module load tool;")
        unloaded = seen_by("module load tool; module unload tool;")

    assert loaded["TOOL_PATH"] == f"{module}/share/tool"
    assert loaded["TOOL_TEXT"] == TEXT.replace("\n", " ")
    assert loaded["LD_LIBRARY_PATH"] == f"{module}/lib:{default}/lib"
    assert loaded["PATH"].startswith(f"{module}/bin.AVX2:")
    assert module not in "".join(unloaded.values())


@pytest.mark.engine
def test_a_script_that_ends_the_shell_is_an_error(make_conda_package, own_cache, monkeypatch):
    files = {"etc/conda/activate.d/tool.sh": "echo No licence; exit 1"}
    monkeypatch.setenv("CONDA_CHANNELS", make_conda_package("tool", files).as_uri())

    cluster = Cluster(Site(nodes=1, conda=["tool"]))
    with pytest.raises(UsageError, match=r"(?s)activation script of /opt/soft.*No licence"):
        cluster.__enter__()
