import pytest

from slurmfault import UsageError
from slurmfault._software import requirements
from slurmfault._software.requirements import LocalProject


@pytest.mark.parametrize(
    "line",
    [
        "six",
        "ray[default]>=2,<3 ; python_version > '3.9'",
        "tool @ git+https://example.org/tool.git@v1",
        "https://example.org/tool-1-py3-none-any.whl",
        "--extra-index-url https://example.org/simple",
        "-r https://example.org/requirements.txt",
    ],
)
def test_what_is_not_local_is_passed_on(line, tmp_path):
    assert requirements.read((line,), tmp_path) == requirements.Requirements(lines=[line])


@pytest.mark.parametrize(
    ("line", "extras"),
    [
        (".", ""),
        ("-e .", ""),
        ("--editable=../project", ""),
        (".[fast, test]", "[fast, test]"),
        ("my-tool[fast] @ {uri}", "[fast]"),
    ],
)
def test_a_directory_is_the_users_project(line, extras, project):
    found = requirements.read((line.format(uri=project.as_uri()),), project)

    assert found == requirements.Requirements(projects=[LocalProject(project, extras, "")])


def test_files_are_read_in_with_what_they_include(project):
    (project / "lists").mkdir()
    (project / "lists/test.txt").write_text("# all\n-r base.txt\n-c pins.txt\n\nb  # why\n-e .\n")
    (project / "lists/base.txt").write_text("a==1 \\\n --hash=sha256:00\n")
    (project / "lists/pins.txt").write_text("b<2\n")

    found = requirements.read(("lists/test.txt",), project)

    assert [line.split() for line in found.lines] == [["a==1", "--hash=sha256:00"], ["b"]]
    assert found.constraints == ["b<2"]
    assert found.projects == [LocalProject(project, "", "")]


def test_a_rebuilt_wheel_is_a_different_input(make_wheel, tmp_path):
    entries = (str(make_wheel("tool").relative_to(tmp_path)),)
    before = requirements.read(entries, tmp_path)

    make_wheel("tool", requires=["helper"])

    assert requirements.read(entries, tmp_path) != before


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("absent.txt", "Cannot read the requirements file"),
        ("./absent", "does not exist"),
        (".", "has no pyproject.toml or setup.py"),
        ("-r loop.txt", "includes itself"),
    ],
)
def test_a_bad_path_is_named(entry, complaint, tmp_path):
    (tmp_path / "loop.txt").write_text("-r loop.txt")

    with pytest.raises(UsageError, match=complaint) as refusal:
        requirements.read((entry,), tmp_path)

    assert str(tmp_path) in str(refusal.value)
