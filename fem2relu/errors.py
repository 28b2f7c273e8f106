"""Every refusal is one of these. A message gives the place, the cause and the way out."""

from typing import Self


class Fem2ReluError(Exception):
    """Base of every refusal."""


class InputError(Fem2ReluError, ValueError):
    """An argument has the wrong shape, kind or value."""


class MeshError(InputError):
    """The mesh is not valid, or does not suit what was asked of it."""


class FileError(Fem2ReluError):
    """A file cannot be read or written."""


class SolveError(Fem2ReluError):
    """The problem is not well posed, or its solver did not converge."""


class ToleranceError(Fem2ReluError):
    """The tolerance is out of reach."""


class LimitError(Fem2ReluError):
    """The job is past a stated limit of size."""


class MissingExtraError(Fem2ReluError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, job: str, extra: str) -> None:
        super().__init__(
            f'{job} needs the "{extra}" extra. In the fem2relu checkout, run: pip install ".[{extra}]" '
            f"(this installs fem2relu[{extra}])"
        )
        self._arguments = (job, extra)

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        """Pickled by its own arguments, so that a worker process can hand it back."""
        return type(self), self._arguments
