"""Which edits of the user's project need a new wheel."""

import zipfile

import pytest

from slurmfault import UsageError
from slurmfault._software import projects
from slurmfault._software.pip_settings import PipSettings
from slurmfault._software.requirements import LocalProject


@pytest.fixture
def build(project, tmp_path, monkeypatch):
    monkeypatch.setattr("slurmfault._base.settings.cache_directory", lambda: tmp_path / "cache")
    return lambda: projects.build(LocalProject(project, "", ""), PipSettings(project), tmp_path)


def test_an_edited_module_or_test_needs_no_build(project, build, monkeypatch):
    (project / "test_it.py").write_text("")
    assert build().edits == {}
    monkeypatch.setattr(projects, "_build_wheel", None)

    (project / "mytool/__init__.py").write_text("edited = True\n")
    (project / "test_it.py").write_text("edited = True\n")

    assert build().edits == {"mytool/__init__.py": project / "mytool/__init__.py"}


def test_a_removed_module_leaves_the_wheel(project, build):
    (project / "mytool/old.py").write_text("")
    assert "mytool/old.py" in zipfile.ZipFile(build().path).namelist()

    (project / "mytool/old.py").unlink()

    assert "mytool/old.py" not in zipfile.ZipFile(build().path).namelist()


def test_an_edit_in_a_packages_hidden_folder_reaches_the_wheel(project, build):
    with (project / "pyproject.toml").open("a") as settings:
        settings.write('\n[tool.setuptools.package-data]\nmytool = [".templates/*"]\n')
    (project / "mytool/.templates").mkdir()
    for text in ("old", "edited"):
        (project / "mytool/.templates/job").write_text(text)

        assert zipfile.ZipFile(build().path).read("mytool/.templates/job").decode() == text


def test_a_version_read_from_a_module_follows_it(project, build):
    (project / "pyproject.toml").write_text(
        '[project]\nname = "mytool"\ndynamic = ["version"]\n'
        '[tool.setuptools.dynamic]\nversion.attr = "mytool.__version__"\n'
    )
    for version in ("1.0", "1.0.1"):
        (project / "mytool/__init__.py").write_text(f'__version__ = "{version}"\n')
        assert build().path.name.startswith(f"mytool-{version}-")


def test_a_failed_build_gives_the_backends_reason(project, build):
    (project / "setup.py").write_text("raise SystemExit('no compiler for this')")

    with pytest.raises(UsageError, match="no compiler for this"):
        build()
