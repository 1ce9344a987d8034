import os
import stat
import sys

import numpy as np
import pytest

from nextact import InputError, Stream
from nextact.readers.features.feature_file import VideoFeatures, write_features
from nextact.utils.files import replacing, writable_or_temporary
from nextact.video import cache

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def write(path):
    with replacing(path) as scratch:
        scratch.write_text("new")


def write_rows(path):
    write_features(path, VideoFeatures(Stream([0], np.ones((1, 3), np.float16), "mine"), 1, "f00d"))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("writer", [write, write_rows])
@pytest.mark.parametrize("wanted", [0o600, 0o640, 0o666, 0o755])
def test_a_replaced_file_keeps_its_mode_but_not_its_date(tmp_path, writer, wanted):
    (path := tmp_path / "a").touch()
    path.chmod(wanted)
    os.utime(path, (0, 0))
    writer(path)
    assert (mode(path), path.stat().st_mtime > 0, path.stat().st_size > 0) == (wanted, True, True)


@pytest.mark.parametrize("writer", [write, write_rows])
def test_a_new_file_has_the_usual_mode(tmp_path, writer):
    (tmp_path / "usual").touch()
    writer(tmp_path / "a")
    assert mode(tmp_path / "a") == mode(tmp_path / "usual")


def test_a_private_file_is_private_while_it_is_written(tmp_path):
    (tmp_path / "a").touch(0o600)
    with replacing(tmp_path / "a") as scratch:
        scratch.write_text("secret")
        assert mode(scratch) == 0o600


def test_a_replaced_file_keeps_its_owner(tmp_path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    (path := tmp_path / "a").touch()
    os.chown(path, 1234, 5678)
    write(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)


def test_a_read_only_file_is_refused(tmp_path):
    (tmp_path / "a").touch(0o444)
    with pytest.raises(InputError, match="read-only"):
        write(tmp_path / "a")


def test_a_link_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to("a")
    write(tmp_path / "link")
    assert ((tmp_path / "link").is_symlink(), (tmp_path / "a").read_text()) == (True, "new")


def test_a_fifo_is_written_to(tmp_path):
    os.mkfifo(path := tmp_path / "a")
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    write(path)
    assert (os.read(reader, 9), path.is_fifo()) == (b"new", True)
    os.close(reader)


def test_a_terminal_is_written_to():
    screen, terminal = os.openpty()
    write(os.ttyname(terminal))
    assert os.read(screen, 9) == b"new"
    os.close(screen)
    os.close(terminal)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (file := tmp_path / "file").write_text("content")
    expected = cache.digest([file])
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    monkeypatch.setattr(cache, "MEMO_BYTES", 0)
    assert cache.digest([file]) == expected
    writable_or_temporary(file / "features").mkdir(exist_ok=True)
    assert writable_or_temporary(tmp_path / "new" / "features") == tmp_path / "new" / "features"
