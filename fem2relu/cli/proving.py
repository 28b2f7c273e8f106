"""What `--prove` adds to `fem2relu verify`: the proof, the error that it has to stay under, and the verdict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import fem2relu as f2r
from fem2relu.cli.console import BAD, GOOD, MOST_LISTED, NOTICE, ReportRow

if TYPE_CHECKING:
    from fem2relu.cli.derived_functions import Function
    from fem2relu.support.arrays import Floats


class ProofRequest(NamedTuple):
    """The options of the proof. None means that one was not given."""

    max_error: float | None
    time_limit: float | None
    band: float | None


class ProofSummary(NamedTuple):
    """A proof, with an entry for each component in each array."""

    #: "proved", "refuted", or "undecided" if the allowed error lies between the error found and the bound.
    verdict: str
    bounds: Floats
    errors: Floats
    points: Floats
    #: Infinite where nothing is claimed.
    allowed: Floats
    loose: bool
    band: float

    @classmethod
    def of(
        cls, net: f2r.Network, u: Function, request: ProofRequest, verification: f2r.Verification | None
    ) -> ProofSummary:
        """Prove the error of the request, or else the one that `verification` allowed, if that is one of values."""
        import numpy as np

        from fem2relu.verification.proof.driver import NEGLIGIBLE, component_sizes

        allowed = np.full(u.components, request.max_error or np.inf)
        if request.max_error is None and verification is not None and verification.norm == "max":
            # The proof's own rounding may pass the network's estimate of its rounding.
            allowed = np.maximum(verification.component_allowed, NEGLIGIBLE * component_sizes(u))
        proof = f2r.prove(net, u, time_limit=request.time_limit, tol=allowed, band=request.band)
        is_proved = np.isfinite(proof.bound) and (proof.bounds <= allowed).all()
        verdict = "proved" if is_proved else "refuted" if (proof.errors > allowed).any() else "undecided"
        return cls(verdict, proof.bounds, proof.errors, proof.points, allowed, proof.loose, proof.band)

    def rows(self, names: Sequence[str] | None, *, was_split: bool) -> Iterator[ReportRow]:
        """`names` are those of the components. `was_split` says that the field is not the file's own."""
        from fem2relu.support.text import place
        from fem2relu.verification.proof.driver import scope_text, upper_text

        count = len(self.bounds)
        lines = []
        for k in range(min(count, MOST_LISTED)):
            label = "" if count == 1 else f"{names[k]}: " if names else f"component {k}: "
            allowed = f", allowed {self.allowed[k]:.1e}" if self.allowed[k] < float("inf") else ""
            found = f"it is {self.errors[k]:.1e} at {place(self.points[k])}"
            lines.append(f"{label}error at most {upper_text(self.bounds[k])}{allowed}; {found}")
        if count > MOST_LISTED:
            lines.append(f"and {count - MOST_LISTED:,} more")
        lines.append(f"{scope_text(self.band)}, for the weights in exact arithmetic")
        if was_split:
            lines.append("against the split function; its distance from the file's own field is not counted")
        label = {"proved": "Proved", "refuted": "REFUTED", "undecided": "UNDECIDED"}[self.verdict]
        yield ReportRow(label, lines, GOOD if self.verdict == "proved" else BAD)
        if self.loose:
            yield ReportRow("Note", "The bound holds, but it is loose. A longer --time-limit may tighten it.", NOTICE)
