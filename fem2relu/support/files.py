"""Writing files so that a failure leaves nothing half-written, and a write-protected file stays as it is."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from fem2relu.errors import FileError, InputError

PathLike = str | os.PathLike[str]

#: Takes a finished scratch file and the path that it is about to replace. It may change the one, or refuse by raising.
LastCheck = Callable[[Path, Path], None]

_last_check: ContextVar[LastCheck | None] = ContextVar("last_check", default=None)


def check_path(path: object) -> None:
    """Refuse anything but the name of a file, as text or as a path."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"The path must be the name of a file, as text or as a Path, not {path!r:.80}.")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same suffix. It replaces `path` only if the block succeeds."""
    check_path(path)
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{secrets.token_hex(6)}.partial{Path(path).suffix}"
    try:
        check_writable(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if last_check := _last_check.get():
                last_check(scratch, Path(path))
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        reason = error.strerror or error
        raise FileError(f"{path}: cannot be written ({reason}). Check the folder and its free space.") from error


@contextmanager
def checking_each_write(last_check: LastCheck) -> Iterator[None]:
    """Pass every file that this thread writes during the block to `last_check`, before it is put in place."""
    token = _last_check.set(last_check)
    try:
        yield
    finally:
        _last_check.reset(token)


def check_writable(path: PathLike) -> None:
    """Refuse a path at which no file can be written, or whose file is write-protected."""
    if os.path.exists(path):
        if not os.path.isfile(path):
            raise FileError(f"{path}: this is a folder or a device. Give the name of a file.")
        # Renaming onto a file needs no right to it, and root has every right, so the system would refuse neither.
        if not (os.access(path, os.W_OK) and os.stat(path).st_mode & stat.S_IWUSR):
            raise FileError(f"{path}: this file is write-protected. Choose another name, or make it writable.")
    # Missing folders will be made, so the nearest one that exists decides.
    parents = Path(os.path.realpath(path)).parents
    folder = next(parent for parent in parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise FileError(f"{path}: cannot be written, since {folder} is no folder that you may write to.")
