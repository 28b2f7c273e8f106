"""The rule that a command replaces only an empty file, or one that it wrote as the same kind of output.

So `-o results/*.vtu`, of which the shell makes an output and an input, destroys nothing, and a command can be repeated.
Commands check their outputs before their work, to refuse early. The guard also sees each file as it is written, so the
rule holds even for one that appears meanwhile.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from fem2relu.cli.output_kinds import OutputKind, file_ends, output_kind
from fem2relu.cli.unmarked_outputs import UnmarkedForm
from fem2relu.errors import FileError
from fem2relu.support.files import checking_each_write

_command: ContextVar[str] = ContextVar("command")


@contextmanager
def guarding_outputs(command: str) -> Iterator[None]:
    """Mark each file that is written during the block as an output of `command`, and hold it to the rule."""
    token = _command.set(command)
    try:
        with checking_each_write(_mark_and_check):
            yield
    finally:
        _command.reset(token)


def check_replaceable(path: Path, *, needs_mark: bool = False) -> None:
    """Refuse an existing file that is not the running command's. One with no mark may be, unless it `needs_mark`."""
    kind = output_kind(_command.get(), path)
    if _unmarked_form(kind, path) and needs_mark:
        raise _not_an_output(kind, path)


def _mark_and_check(scratch: Path, path: Path) -> None:
    kind = output_kind(_command.get(), path)
    form = _unmarked_form(kind, path)
    if form and not _is_repeated(form, path, scratch):
        raise _not_an_output(kind, path)
    if kind.with_mark:
        scratch.write_bytes(kind.with_mark(scratch.read_bytes()))


def _unmarked_form(kind: OutputKind, path: Path) -> UnmarkedForm | None:
    """None if `path` may be replaced, or its form if only the new file can tell. Any other file is refused."""
    try:
        ends = file_ends(path) if path.is_file() else b""
    except OSError as error:
        raise FileError(
            f"{path}: cannot be read ({error.strerror}), so it is not replaced. Choose another name."
        ) from error
    if not ends or kind.is_marked(ends):
        return None
    if kind.unmarked and kind.unmarked.pattern.search(ends):
        return kind.unmarked
    raise _not_an_output(kind, path)


def _is_repeated(form: UnmarkedForm, earlier: Path, new: Path) -> bool:
    try:
        return form.is_repeated(earlier, new)
    except Exception:  # The readers of arrays and pictures raise many kinds of error for a file that is not theirs.
        return False


def _not_an_output(kind: OutputKind, path: Path) -> FileError:
    return FileError(
        f"{path}: this file exists and is no {kind.name}, as far as its contents show, so it is not replaced. "
        "Choose another name, or remove it."
    )
