"""What verification found: the largest error of each check, and the verdict on all of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import html_table, place, text_table

#: Two evaluations may each be off by the error at a point, in opposite directions.
DISAGREEMENT_FACTOR = 2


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


class Findings(NamedTuple):
    """How far each way of running a network is from the function, and how far `net(x)` is from the plain pass."""

    plain: LargestError
    live: LargestError
    in_own_type: LargestError = LargestError()
    disagreement: LargestError = LargestError()

    def verification(
        self, net: Network, allowed: Floats, at_a_point: Floats | None = None, names: Sequence[str] | None = None
    ) -> Verification:
        """The verdict, if each component may be `allowed`, (k,), away, and each evaluation `at_a_point`."""
        names = names or component_labels(net)
        apart = DISAGREEMENT_FACTOR * (allowed if at_a_point is None else at_a_point)
        verdicts = [
            self.in_own_type.failure(allowed, f"In {net.info.dtype} the network is off", names),
            self.plain.failure(allowed, "The plain pass is off", names),
            self.live.failure(allowed, "net(x) is off", names),
            self.disagreement.failure(apart, "net(x) differs from the plain pass", names),
        ]
        worst = self.plain.joined(self.live).joined(self.in_own_type)
        return Verification(
            ok=not any(verdicts),
            max_error=float(worst.errors.max()),
            worst_point=tuple(worst.points[worst.errors.argmax()].tolist()),
            norm="max",
            error=float(worst.errors.max()),
            allowed=float(allowed.max()),
            plain_points=self.plain.num_points,
            live_points=self.live.num_points,
            hat_points=0,
            failures=tuple(filter(None, verdicts)),
            component_errors=tuple(worst.errors.tolist()),
            component_allowed=tuple(allowed.tolist()),
        )


def component_labels(net: Network) -> Sequence[str]:
    """The names of the outputs, or else their numbers."""
    return net.names or tuple(map(str, range(net.num_outputs)))
