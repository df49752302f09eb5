"""`latest` gives the newest save that is whole."""

import shutil

import pytest

from slurmfault.mitigations import atomic_save


def save(home, text, **options):
    def write(folder):
        (folder / "shards").mkdir()
        (folder / "shards/0.bin").write_text(text)
        (folder / "link").symlink_to("shards/0.bin")

    return atomic_save.save_folder(home, write, **options)


def sums_of(folder):
    return folder.with_name(f".{folder.name}.sha256.v1.json")


@pytest.mark.parametrize("scratch", [None, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "shards/0.bin").write_text("nex"),
        lambda folder: (folder / "shards/0.bin").unlink(),
        lambda folder: shutil.rmtree(folder / "shards"),
        lambda folder: sums_of(folder).write_text('{"shards/0.b'),
        lambda folder: sums_of(folder).write_bytes(bytes(50)),
    ],
)
def test_a_damaged_save_is_passed_over(tmp_path, caplog, damage, scratch):
    old, new = (save(tmp_path, text, scratch=scratch) for text in ("old", "new"))
    assert atomic_save.latest(tmp_path) == new

    damage(new)

    assert atomic_save.latest(tmp_path) == old
    assert f"Passing over {new}" in caplog.text
    assert atomic_save.latest(tmp_path, verify=False) == new


def test_with_no_whole_save_a_job_does_not_quietly_start_over(tmp_path):
    (save(tmp_path, "only") / "shards/0.bin").write_text("")

    with pytest.raises(ValueError, match=r"Every save in .* is damaged"):
        atomic_save.latest(tmp_path)


def test_a_folder_of_the_last_release_has_no_checksums_and_loads(tmp_path):
    (old := tmp_path / "saved.v1.00000007").mkdir()
    (old / "model.pt").write_text("weights")
    assert atomic_save.latest(tmp_path) == old

    (save(tmp_path, "new") / "shards/0.bin").write_text("")

    assert atomic_save.latest(tmp_path) == old


def test_the_folder_has_only_the_programs_files_and_may_get_more(tmp_path):
    folder = save(tmp_path, "new")
    assert sorted(path.name for path in folder.iterdir()) == ["link", "shards"]

    (folder / "score.txt").write_text("0.9")

    assert atomic_save.latest(tmp_path) == folder


def test_checksums_go_with_their_save(tmp_path):
    for text in "abc":
        folder = save(tmp_path, text, keep=1)

    assert set(tmp_path.iterdir()) == {folder, sums_of(folder)}
