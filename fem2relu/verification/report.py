"""What verification found: the largest error of each check, and the verdict on all of them."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats
from fem2relu.support.text import html_table, place, text_table


class LargestError(NamedTuple):
    """The largest error that a check has met so far, where, and among how many points."""

    error: float = 0.0
    point: tuple[float, ...] = ()
    num_points: int = 0

    def including(self, x: Floats, differences: Floats) -> "LargestError":
        """The same after the further points `x` (n, d), with `differences` (n,) or (n, k). NaN counts as infinite."""
        if not len(x):
            return self
        errors = np.nan_to_num(abs(differences).reshape(len(x), -1), nan=np.inf, posinf=np.inf)
        row, column = np.unravel_index(errors.argmax(), errors.shape)
        num_points = self.num_points + len(x)
        if self.num_points and errors[row, column] <= self.error:
            return self._replace(num_points=num_points)
        return LargestError(float(errors[row, column]), tuple(x[row].tolist()), num_points)

    def failure(self, limit: float, complaint: str) -> str | None:
        """If the error passes `limit`, a sentence that starts with `complaint` and says by how much and where."""
        return f"{complaint} by {self.error:.1e} at {place(self.point)}." if self.error > limit else None


@dataclass(frozen=True, repr=False)
class Verification:
    """The result of `verify`. It is true if every check passed."""

    ok: bool
    #: The largest error at any point tried, and that point.
    max_error: float
    worst_point: tuple[float, ...]
    #: The error in `norm`, and how large it may be. In the maximum norm, `error` is `max_error`.
    norm: str
    error: float
    allowed: float
    #: How many points took the plain pass, `net(x)`, and the neurons of one boundary hat.
    plain_points: int
    live_points: int
    hat_points: int
    #: Each check that failed, in a sentence.
    failures: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.ok

    def as_dict(self) -> dict[str, Any]:
        """The fields by name, as JSON data."""
        return asdict(self)

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        verdict = "Verification passed." if self.ok else "Verification FAILED."
        rows = [
            (f"error ({self.norm})", f"{self.error:.1e}"),
            ("allowed", f"{self.allowed:.1e}"),
            ("points in the plain pass", f"{self.plain_points:,}"),
            ("points in net(x)", f"{self.live_points:,}"),
        ]
        return " ".join([verdict, *self.failures]), rows

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())
