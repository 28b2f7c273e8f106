"""What verification found."""

from dataclasses import asdict, dataclass
from typing import Any

from fem2relu.support.text import html_table, text_table


@dataclass(frozen=True, repr=False)
class Verification:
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
        return asdict(self)

    def _table(self) -> tuple[str, list[tuple[str, str]]]:
        rows = [
            (f"error ({self.norm})", f"{self.error:.1e}"),
            ("allowed", f"{self.allowed:.1e}"),
            ("points in the plain pass", f"{self.plain_points:,}"),
            ("points in net(x)", f"{self.live_points:,}"),
        ]
        return " ".join(["Verification passed." if self.ok else "Verification FAILED.", *self.failures]), rows

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())
