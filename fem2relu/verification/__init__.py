"""Checking a network against the function that it stands for: at points, and in `proof` on all of the mesh.

| file | job |
| --- | --- |
| `driver` | `verify`: chooses the checks, and the errors that pass |
| `simplex_checks`, `cell_checks` | a compiled network against its field, on simplices and on any cells |
| `leaks`, `margin` | its boundary hats one by one, and its margin |
| `formula_checks`, `snapshot_checks` | any network against a formula, and a surrogate against its snapshots |
| `check_points`, `report` | where to look, and what was found |
| `proof`, `extremes` | `prove` and `restrict`; `extrema` |
"""

from fem2relu.verification.driver import verify
from fem2relu.verification.report import Verification

__all__ = ["Verification", "verify"]
