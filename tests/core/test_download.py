"""Whatever an archive holds, nothing is written outside the download."""

import io
import tarfile

import pytest

from slurmfault._cluster.download import extract


def archive(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, kind, link in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, link
            tar.addfile(entry, io.BytesIO())
    return io.BytesIO(buffer.getvalue())


FILE, LINK = tarfile.REGTYPE, tarfile.SYMTYPE


@pytest.mark.parametrize(
    "entries",
    [
        [("top/../outside", FILE, "")],
        [("top/here", LINK, "."), ("top/up", LINK, "here/.."), ("top/up/outside", FILE, "")],
        [("top/old/outside", FILE, "")],
    ],
    ids=["dots", "a-chain-of-links", "a-link-from-an-earlier-download"],
)
def test_a_way_out_is_refused(tmp_path, entries):
    (tmp_path / "top").mkdir()
    (tmp_path / "top/old").symlink_to(tmp_path)

    with pytest.raises((OSError, tarfile.TarError)):
        extract(archive(*entries), tmp_path / "top")

    assert [path.name for path in tmp_path.iterdir()] == ["top"]


def test_a_file_replaces_a_link_and_not_what_it_leads_to(tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "result").symlink_to("precious")

    extract(archive(("result", FILE, "")), tmp_path / "result")

    assert [(tmp_path / name).read_text() for name in ("precious", "result")] == ["kept", ""]
