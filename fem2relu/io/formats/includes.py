"""The files that an input deck includes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fem2relu.errors import LimitError
from fem2relu.io.reading import MAX_BYTES, beside, check_file, explained

#: A few small files that each include the next one twice would else take for ever.
MAX_INCLUDES = 10_000


class Includes:
    """Finds the files that the deck `main` includes, and keeps count of them."""

    def __init__(self, main: Path) -> None:
        self.main = main
        #: Those that were entered so far.
        self.paths: list[Path] = []
        self._unfinished = [main]
        self._bytes = main.stat().st_size

    @contextmanager
    def entered(self, name: str) -> Iterator[Path]:
        """The path of the file `name`, for as long as it is being read.

        Solvers run in the deck's folder, so the file is looked for there, and then beside the file that includes it.
        """
        places = [beside(file, name) for file in (self.main, self._unfinished[-1])]
        path = next(filter(Path.is_file, places), places[0])
        with explained(path):
            check_file(path)
        if any(map(path.samefile, self._unfinished)):
            raise LimitError(f"{path.name} includes itself, so the deck has no end. Remove that line.")
        self.paths.append(path)
        self._bytes += path.stat().st_size
        if len(self.paths) > MAX_INCLUDES or self._bytes > MAX_BYTES:
            raise LimitError(
                f"the includes are past the limit of {MAX_INCLUDES:,} files or {MAX_BYTES:,} bytes. "
                "Give only the files that hold the mesh."
            )
        self._unfinished.append(path)
        yield path
        self._unfinished.pop()

    def place(self, path: Path, line: int) -> str:
        """A line of the deck as messages name it: "line 7", or "line 7 of nodes.inc"."""
        return f"line {line}" if path == self.main else f"line {line} of {path.name}"
