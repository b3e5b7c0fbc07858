import io
import random
import tarfile
from pathlib import Path

import pytest
from mayfly_sandbox import ForbiddenError, InvalidError, Mayfly, MayflyConnectionError, NotFoundError
from support import cut


@pytest.mark.parametrize("size", [0, 20_000, 5_000_000, pytest.param(300_000_000, marks=pytest.mark.full)])
def test_sizes(box, tmp_path, size):
    source = random.Random(size)
    data = b"".join(source.randbytes(size // 100) for _ in range(100))
    (tmp_path / "up").write_bytes(data)
    box.files.upload(tmp_path / "up", "/sizes/file")
    box.files.download("/sizes/file", tmp_path / "new/down")
    same = (tmp_path / "new/down").read_bytes() == data
    assert same
    box.files.remove("/sizes/file")


@pytest.mark.parametrize("data", ["é\r\n", "é\r\n".encode(), io.BytesIO("é\r\n".encode()), [b"\xc3", b"", b"\xa9\r\n"]])
def test_kinds_of_data_and_an_awkward_name(box, data):
    path = "/kinds/a b?c#d&e=%2F+é"
    box.files.write(path, data)
    assert box.files.read_text(path) == "é\r\n"
    assert [entry.name for entry in box.files.list("/kinds")] == ["a b?c#d&e=%2F+é"]


def test_owners_and_modes(box):
    box.files.mkdir("/owned", mode=0o700, user="nobody")
    box.files.write("/owned/new/secret", "a", mode=0o600, user="nobody")
    box.exec("echo b >>secret && touch next", cwd="/owned/new", user="nobody", check=True)
    file, directory = box.files.stat("owned/new/secret"), box.files.stat("/owned")
    assert (file.mode, file.uid, file.size, file.type, directory.mode) == (0o600, 65534, 3, "file", 0o700)
    assert file.modified_at.tzinfo
    assert b"".join(box.files.stream("/owned/new/secret")) == box.files.read("/owned/new/secret") == b"ab\n"
    box.files.remove("/owned", recursive=True)
    assert not box.files.exists("/owned")
    assert not box.files.exists("/etc/passwd/x")


def test_directories_and_archives(box, tmp_path):
    (tmp_path / "tree/empty").mkdir(parents=True)
    (tmp_path / "tree/run").write_text("#!/bin/sh\necho ran\n")
    (tmp_path / "tree/run").chmod(0o755)
    (tmp_path / "tree/link").symlink_to("run")
    box.files.upload(tmp_path / "tree", "/tree")
    box.files.download_archive("/tree", tmp_path / "tree.tar")
    with tarfile.open(tmp_path / "tree.tar") as tar:
        assert sorted(tar.getnames()) == ["empty", "link", "run"]
    box.files.upload_archive(str(tmp_path / "tree.tar"), "/copy")
    assert box.exec(["/copy/link"]).stdout == "ran\n"


def test_errors(box, tmp_path):
    with pytest.raises(NotFoundError) as raised:
        box.files.read("/missing")
    assert (raised.value.status, raised.value.reason, raised.value.errno) == (404, "not_found", "ENOENT")
    assert raised.value.request_id.startswith("req_")
    with pytest.raises(InvalidError, match="directory"):
        box.files.read("/etc")
    with pytest.raises(FileNotFoundError):
        box.files.write("/missing", tmp_path / "missing")
    with pytest.raises(TypeError, match="bytes or text"):
        box.files.write("/missing", [1])
    assert not box.files.exists("/missing")


def test_a_refusal_in_the_middle_of_an_upload(box):
    with pytest.raises(ForbiddenError):
        box.files.write("/proc/x", bytes(50 << 20))


def test_a_broken_download_leaves_the_old_file(box, proxy, tmp_path):
    (tmp_path / "file").write_text("old")
    proxy.plan("GET", "/files", cut(1))
    with Mayfly(proxy.url) as client, pytest.raises(MayflyConnectionError):
        client.get(box.id).files.download("/etc/passwd", tmp_path / "file")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "old"}


def test_a_download_keeps_a_link_and_a_mode(box, tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    box.files.download("/etc/passwd", str(tmp_path / "link"))
    box.files.download("/etc/passwd", memory := io.BytesIO())
    assert Path(tmp_path, "file").read_bytes() == memory.getvalue() != b""
    assert Path(tmp_path, "file").stat().st_mode & 0o777 == 0o600


@pytest.mark.full
def test_a_listing_of_several_pages(box):
    box.exec("mkdir /many; cd /many; seq 10001 | xargs touch", check=True)
    assert len({entry.name for entry in box.files.list("/many")}) == 10_001
