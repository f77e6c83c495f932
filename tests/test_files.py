import errno
import os

import pytest

from specks import SpecksError
from specks.files import write_atomically


def test_a_full_disk_is_blamed_on_the_file_and_leaves_only_the_old_one(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(tmp_path / "a.onnx", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SpecksError, match=r"a\.onnx: No space"):
        write_atomically(tmp_path / "a.onnx", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
