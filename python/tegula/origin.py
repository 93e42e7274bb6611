"""Where a session's model came from, so that another process can open the same one, or learn that it cannot."""

import os
import stat
import zlib

from tegula.errors import InvalidModel

# Timestamps are too coarse for a file that takes no time to open, so it is told by its contents.
_SMALL_BYTES = 1 << 20


def _absolute(path: bytes) -> bytes:
    """Unlike os.path.abspath it leaves "..", which may follow a link."""
    try:
        return os.path.join(os.getcwdb(), path)
    except OSError:
        return path


def _mark(path: bytes) -> tuple[int, ...] | None:
    """Something cheap that changes when the file does."""
    try:
        about = os.stat(path)
        if not stat.S_ISREG(about.st_mode):
            return None
        if about.st_size > _SMALL_BYTES:
            return about.st_ino, about.st_size, about.st_mtime_ns, about.st_ctime_ns
        with open(path, "rb") as file:
            return about.st_size, zlib.crc32(file.read())
    except (OSError, ValueError):
        return None


def _digest(path: bytes) -> bytes:
    import hashlib  # It loads OpenSSL, which a session that is never pickled can do without.

    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(_SMALL_BYTES):
            digest.update(chunk)
    return digest.digest()


def _report_change(path: bytes, when: str) -> InvalidModel:
    return InvalidModel(f'cannot copy the session: "{os.fsdecode(path)}" has changed or gone since it was {when}')


class Files:
    """The files that a model is read from. They are only hashed if the session is pickled, and then once."""

    def __init__(self) -> None:
        self._marks: dict[bytes, tuple[int, ...] | None] = {}
        self._digests: dict[bytes, bytes] = {}

    def add(self, path: bytes) -> bytes:
        """Returns the path by which another process finds it."""
        path = _absolute(path)
        self._marks[path] = _mark(path)
        return path

    def _check(self) -> None:
        for path, mark in self._marks.items():
            if mark is None or mark != _mark(path):
                raise _report_change(path, "opened")

    def digests(self) -> dict[bytes, bytes]:
        """Of each file as the model read it."""
        self._check()
        if not self._digests:
            digests = {path: _digest(path) for path in self._marks}
            self._check()
            self._digests = digests
        return self._digests

    def expect(self, digests: dict[bytes, bytes]) -> None:
        found = self.digests()
        for path, digest in digests.items():
            if found.get(path) != digest:
                raise _report_change(path, "pickled")
