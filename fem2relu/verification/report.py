"""What verification found: the largest error of each check, and the verdict on all of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats
from fem2relu.support.text import html_table, place, text_table


class LargestError(NamedTuple):
    """For each of k components, the largest error that a check has met so far, where, and among how many points."""

    #: (k,)
    errors: Floats = np.zeros(1)
    #: (k, d)
    points: Floats = np.zeros((1, 0))
    num_points: int = 0

    def including(self, x: Floats, differences: Floats) -> "LargestError":
        """The same after the further points `x` (n, d), with `differences` (n,) or (n, k). NaN counts as infinite."""
        if not len(x):
            return self
        errors = np.nan_to_num(abs(differences).reshape(len(x), -1), nan=np.inf, posinf=np.inf)
        rows = errors.argmax(axis=0)
        return self.joined(LargestError(errors[rows, np.arange(len(rows))], x[rows], len(x)))

    def joined(self, other: "LargestError") -> "LargestError":
        """The result of both checks together."""
        if not (self.num_points and other.num_points):
            return self if self.num_points else other
        larger = other.errors > self.errors
        points = np.where(larger[:, None], other.points, self.points)
        return LargestError(np.maximum(self.errors, other.errors), points, self.num_points + other.num_points)

    def failure(self, limits: Floats | float, complaint: str, names: Sequence[str] = ()) -> str | None:
        """If a component passes its limit, a sentence that starts with `complaint` and says by how much and where.

        `names` has a name for each component.
        """
        failed = np.flatnonzero(self.errors > limits)
        if not len(failed):
            return None
        worst = failed[self.errors[failed].argmax()]
        component = f" in component {names[worst]!r}" if len(self.errors) > 1 else ""
        return f"{complaint} by {self.errors[worst]:.1e}{component} at {place(self.points[worst])}."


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
    #: The error of each component in `norm`, and how large it may be.
    component_errors: tuple[float, ...]
    component_allowed: tuple[float, ...]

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
