"""Which function a file stands for: some of its fields, or formulas on its mesh."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction, interpolate
from fem2relu.fem.mesh import Mesh
from fem2relu.io.meshes import MeshFile, Seams, Step


@dataclass(frozen=True)
class Selection:
    """With neither `field` nor `formula`, the file's only field. None means that nothing was asked for."""

    field: Sequence[str] | None = None
    formula: Sequence[str] | None = None
    degree: int | None = None
    step: Step = None
    split: bool | None = None
    seams: Seams = None

    def __post_init__(self) -> None:
        if self.formula and (self.field or self.step is not None):
            raise InputError("--formula takes only the mesh from the file, so it cannot go with --field or --step.")

    def function(self, file: MeshFile, reuse: Mesh | None = None) -> FEFunction:
        if self.formula:
            # A formula has no values to lose by splitting, and agrees with itself across a seam.
            mesh = file.mesh(split=True, seams=self.seams or "join", reuse=reuse)
            formula = self.formula[0] if len(self.formula) == 1 else list(self.formula)
            return interpolate(mesh, formula, self.degree or 1)
        u = file.function(self.field, step=self.step, split=bool(self.split), seams=self.seams, reuse=reuse)
        if self.degree in (None, u.degree):
            return u
        v, note = interpolate(u.mesh, u, self.degree), f"Interpolated from degree {u.degree} to {self.degree}."
        return FEFunction.from_coefficients(v.space, v.coefficients, names=u.names, notes=(*u.notes, note))

    def record(self) -> dict[str, Any]:
        """What was asked for, as JSON data."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def completed(self, record: Mapping[str, Any]) -> "Selection":
        """This selection, with what it leaves open taken from the record of an earlier one."""
        known = {field.name for field in fields(self)}
        known -= {"field", "step"} if self.formula else {"formula", "degree"} if self.field else set()
        return Selection(**{key: value for key, value in record.items() if key in known} | self.record())
