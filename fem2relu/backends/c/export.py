"""Write a network as a C file and its header."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from fem2relu.backends.c.source import MARK, CSource
from fem2relu.errors import FileError, InputError, LimitError
from fem2relu.network.network import Network, check_network
from fem2relu.support.files import PathLike, check_path, check_writable, replacing
from fem2relu.support.text import stage

#: The most numbers in a file. That is about 1 GB of text, for which gcc takes minutes and some 20 GB of memory.
MAX_NUMBERS = 80_000_000

# C99 tells external names apart by their first 31 characters, and each compiler in use by far more.
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


@dataclass(frozen=True)
class CExport:
    """What was written."""

    path: str
    header: str
    #: The functions are `{name}_evaluate`, `{name}_gradient` and `{name}_inside`.
    name: str
    #: Of the C file, in bytes.
    size: int
    #: About how many bytes a call works in. They lie on the stack, or past 64 KiB in static memory of the thread.
    workspace: int


def to_c(net: Network, path: PathLike, *, name: str | None = None) -> CExport:
    """Write the network as C99 that allocates nothing and needs no library, with a header of the same stem.

    For "u.c" it has `void u_evaluate(size_t n, const double *x, double *y)`, and likewise `u_gradient` and `u_inside`.
    `name` takes the place of the stem in those.
    """
    check_network(net, "to_c")
    header = header_path(path)
    name = _prefix(header.stem) if name is None else _checked_name(name)
    check_writable(path)
    _check_header(header)
    if net.info.dense:
        _check_size(net.num_parameters)
    stage("writing C")
    source = CSource(net, name)
    _check_size(source.tables.num_entries)
    with replacing(path) as c_scratch:
        with c_scratch.open("w", encoding="ascii") as file:
            source.write(file)
        with replacing(header) as header_scratch:
            header_scratch.write_text(source.header, encoding="ascii")
    return CExport(os.fspath(path), os.fspath(header), name, os.path.getsize(path), source.workspace)


def header_path(path: PathLike) -> Path:
    """The header that goes with a C file."""
    check_path(path)
    if Path(path).suffix != ".c":
        raise FileError(f"{path}: a compiler takes only a name that ends in .c for C. Give one, such as u.c.")
    return Path(path).with_suffix(".h")


def _prefix(stem: str) -> str:
    """A C identifier from a file's stem: "2nd run" gives "u_2nd_run"."""
    words = "_".join(re.findall(r"[A-Za-z0-9]+", stem))[:90]
    return words if words[:1].isalpha() else f"u_{words}".rstrip("_")


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and _IDENTIFIER.fullmatch(name)):
        raise InputError(
            f"The name {name!r:.80} cannot start a C function. Give a letter, and then letters, digits or _."
        )
    return name


def _check_header(header: Path) -> None:
    """Refuse to replace a header of the user's own, which they have not named."""
    check_writable(header)
    try:
        with header.open(encoding="latin-1") as file:
            start = file.read(len(MARK))
    except FileNotFoundError:
        return
    except OSError as error:
        raise FileError(f"{header}: cannot be read ({error.strerror}), so it is not replaced.") from error
    if start not in ("", MARK):
        raise FileError(
            f"{header}: this header exists, and fem2relu did not write it. Choose another name, or remove it."
        )


def _check_size(numbers: int) -> None:
    if numbers > MAX_NUMBERS:
        raise LimitError(
            f"The C file would hold {numbers:,} numbers, and the limit is {MAX_NUMBERS:,}. Use a coarser mesh, or ONNX."
        )
