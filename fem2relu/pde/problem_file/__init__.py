"""Problem files: a mesh file, a problem on it, and how to refine, solve and compile."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fem2relu.errors import InputError
from fem2relu.fem.expression import axes_of
from fem2relu.fem.formula import Formula, components
from fem2relu.fem.mesh import Mesh
from fem2relu.io.meshes import MeshFile
from fem2relu.pde.adaptive import solve_adaptive
from fem2relu.pde.hp import solve_hp
from fem2relu.pde.problem_file.table import DATA_KEYS, checked_table, read_table
from fem2relu.pde.problems import FREE, problem_from
from fem2relu.pde.solving import Solution, solve_with
from fem2relu.support.files import PathLike

__all__ = ["ProblemFile", "problem_file_from", "read_problem", "read_table"]


@dataclass(frozen=True)
class Refinement:
    """Uniform refinement comes first, then grading, then either hp or adaptivity."""

    uniform: int = 0
    graded: int | None = None
    hp: int | None = None
    corners: list | None = None
    ratio: float | None = None
    max_nodes: int | None = None
    tol: float | None = None

    def __post_init__(self) -> None:
        if self.hp is not None and (self.graded is not None or self.is_adaptive):
            raise InputError("hp chooses its own layers, so it cannot go with graded or adaptive refinement.")
        if self.hp is None and self.graded is None and (self.corners, self.ratio) != (None, None):
            raise InputError("corners and ratio shape the layers of graded or hp refinement. Ask for one of these.")

    @property
    def is_adaptive(self) -> bool:
        return (self.max_nodes, self.tol) != (None, None)


@dataclass(frozen=True)
class ProblemFile:
    mesh: Path
    #: The contents of the file.
    table: Mapping[str, Any]
    #: Keywords of `solve` or `solve_elasticity`, with formulas still as text.
    problem: Mapping[str, Any]
    degree: int | None = None
    refine: Refinement = Refinement()
    constants: Mapping[str, float | str] = field(default_factory=dict)
    #: Keywords of `MeshFile.mesh`, of the solver, and of `compile`.
    reading: Mapping[str, Any] = field(default_factory=dict)
    solver: Mapping[str, Any] = field(default_factory=dict)
    network: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.degree is not None and self.refine.hp is not None:
            raise InputError("hp chooses a degree for each cell, so it cannot go with a degree. Leave one out.")

    @cached_property
    def file(self) -> MeshFile:
        return MeshFile(self.mesh)

    def record(self) -> dict[str, Any]:
        """The table that states this problem again. It names the mesh without its folder."""
        return {**self.table, "mesh": self.mesh.name}

    def solve(self) -> Solution:
        mesh, refine = self.file.mesh(**self.reading), self.refine
        keywords = {**self._bound(mesh), **self.solver}
        layers: dict[str, Any] = {"corners": refine.corners} | ({} if refine.ratio is None else {"ratio": refine.ratio})
        mesh, degree = mesh.refined(refine.uniform), 1 if self.degree is None else self.degree
        if refine.hp is not None:
            return solve_hp(mesh, refine.hp, **layers, **keywords)
        if refine.graded is not None:
            mesh = mesh.graded(refine.graded, **layers)
        if refine.is_adaptive:
            return solve_adaptive(mesh, max_nodes=refine.max_nodes, tol=refine.tol, degree=degree, **keywords)
        return solve_with(mesh, degree, keywords)

    def _bound(self, mesh: Mesh) -> dict[str, Any]:
        """The problem, with formulas that know the mesh's axes and the constants."""
        axes = axes_of(mesh)
        constants: dict[str, float] = {}
        for name, value in self.constants.items():
            formula = Formula(str(value), "", constants)
            if name in tuple(axes) or formula.shape:
                raise InputError(f"The constant {name!r} must be one number, and not be named like a coordinate.")
            constants[name] = float(formula(mesh.points[:1])[0])

        def bind(data: Any) -> Any:
            if isinstance(data, Mapping):
                return {key: bind(value) for key, value in data.items()}
            if isinstance(data := components(data), list):
                return [bind(entry) for entry in data]
            return Formula(data, axes, constants) if isinstance(data, str) and data not in FREE else data

        bound = {}
        for key, value in self.problem.items():
            try:
                bound[key] = value if key == "plane" else bind(value)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
        return bound


def problem_file_from(table: Mapping[str, Any], folder: PathLike = ".") -> ProblemFile:
    """The problem file with the given contents. Its mesh is looked for from `folder`."""
    table = checked_table(table)
    if "mesh" not in table:
        raise InputError('The problem names no mesh. Add a line such as mesh = "plate.msh" at the top of the file.')
    problem = {key: table[key] for key in DATA_KEYS if key in table}
    problem_from(problem)
    return ProblemFile(
        Path(folder, Path(table["mesh"].replace("\\", "/")).expanduser()),
        table,
        problem,
        table.get("degree"),
        Refinement(**table.get("refine", {})),
        table.get("constants", {}),
        reading={"split": table.get("split", True), "seams": table.get("seams")},
        solver={"solver" if key == "method" else key: value for key, value in table.get("solver", {}).items()},
        network=table.get("network", {}),
    )


def read_problem(path: PathLike) -> ProblemFile:
    """The problem file at `path`. Its mesh is looked for from the file's folder."""
    return problem_file_from(read_table(path), Path(path).parent)
