"""Problem files: TOML that names a mesh, states a problem on it, and says how to refine, solve and compile."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from fem2relu.errors import InputError
from fem2relu.fem.expression import axes_of
from fem2relu.fem.formula import Formula, components
from fem2relu.fem.mesh import Mesh
from fem2relu.io.meshes import MeshFile
from fem2relu.pde.adaptive import solve_adaptive, solve_hp
from fem2relu.pde.problem_file.toml_table import (
    DATA_KEYS,
    SAMPLING_KEYS,
    checked_table,
    read_table,
    refuse_unused_constants,
)
from fem2relu.pde.problems import FREE_WORDS, problem_from
from fem2relu.pde.solution import Solution
from fem2relu.pde.solve import solve_from_keywords
from fem2relu.support.checks import one_of
from fem2relu.support.files import PathLike, check_path

__all__ = ["ProblemFile", "problem_file_from", "read_problem", "read_table", "refuse_unused_constants"]


@dataclass(frozen=True)
class RefineSection:
    """The section [refine]. Uniform refinement comes first. Then comes either hp, or grading and then adaptivity."""

    #: How many times every edge is halved.
    uniform: int = 0
    #: The number of layers toward the corners, for `Mesh.graded` or for `solve_hp`, and the shape of those layers.
    graded: int | None = None
    hp: int | None = None
    corners: list[Any] | None = None
    ratio: float | None = None
    #: The goals of `solve_adaptive`.
    max_nodes: int | None = None
    tol: float | None = None

    def __post_init__(self) -> None:
        if self.hp is not None and (self.graded is not None or self.is_adaptive):
            raise InputError("hp chooses its own layers, so it cannot go with graded or adaptive refinement.")
        has_layers = self.hp is not None or self.graded is not None
        shapes_layers = self.corners is not None or self.ratio is not None
        if shapes_layers and not has_layers:
            raise InputError("corners and ratio shape the layers of graded or hp refinement. Ask for one of these.")

    @property
    def is_adaptive(self) -> bool:
        return self.max_nodes is not None or self.tol is not None


@dataclass(frozen=True)
class ProblemFile:
    """The checked contents of a problem file. `solve` runs it; the mesh is not read before it is needed."""

    #: The path of the mesh file.
    mesh: Path
    #: The whole TOML table. The attributes below are its parts.
    table: Mapping[str, Any]
    #: Keywords of `solve` or `solve_elasticity`, with formulas still as text.
    problem: Mapping[str, Any]
    degree: int | None = None
    refine: RefineSection = RefineSection()
    #: Names for the formulas. Each is a number, or a formula of the constants before it.
    constants: Mapping[str, float | str] = field(default_factory=dict)
    #: Keywords of `MeshFile.mesh`.
    reading: Mapping[str, Any] = field(default_factory=dict)
    #: The keywords of `solve` that set the linear solver.
    solver: Mapping[str, Any] = field(default_factory=dict)
    #: Keywords of `compile`.
    network: Mapping[str, Any] = field(default_factory=dict)
    #: The section [sweep]: the `inputs` of `sweep`, and its keywords that say when to stop.
    ranges: Mapping[str, list[float]] = field(default_factory=dict)
    sampling: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.degree is not None and self.refine.hp is not None:
            raise InputError("hp chooses a degree for each cell, so it cannot go with a degree. Leave one out.")

    @cached_property
    def file(self) -> MeshFile:
        """The mesh file, read once."""
        return MeshFile(self.mesh)

    def record(self) -> dict[str, Any]:
        """The table as a saved network keeps it, so that it can be solved again. The mesh is named without folder."""
        return {**self.table, "mesh": self.mesh.name}

    def solve(self, /, **constants: float) -> Solution:
        """Read the mesh, refine it as asked, and solve. `constants` take the place of those of the file."""
        for name in constants:
            one_of(name, "constant", self.constants)
        refine = self.refine
        keywords = {**self._parsed_problem(self._file_mesh, {**self.constants, **constants}), **self.solver}

        mesh = self._refined_mesh
        if refine.hp is not None:
            return solve_hp(mesh, refine.hp, corners=refine.corners, ratio=refine.ratio, **keywords)
        if refine.graded is not None:
            ratio_if_given = {} if refine.ratio is None else {"ratio": refine.ratio}
            mesh = mesh.graded(refine.graded, refine.corners, **ratio_if_given)
        if refine.is_adaptive:
            return solve_adaptive(mesh, max_nodes=refine.max_nodes, tol=refine.tol, degree=self.degree, **keywords)
        return solve_from_keywords(mesh, self.degree, keywords)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle has the contents alone, so a worker reads the mesh itself."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _file_mesh(self) -> Mesh:
        return self.file.mesh(**self.reading)

    @cached_property
    def _refined_mesh(self) -> Mesh:
        """The mesh after uniform refinement, which all solves of a sweep share."""
        return self._file_mesh.refined(self.refine.uniform)

    def _parsed_problem(self, mesh: Mesh, stated: Mapping[str, float | str]) -> dict[str, Any]:
        """`problem`, with formulas that know the mesh's axes and the constants in place of their texts."""
        constants = _constant_values(stated, mesh)
        parsed = dict(self.problem)
        for key, value in self.problem.items():
            if key == "plane":  # The one keyword whose text is no formula.
                continue
            try:
                parsed[key] = _with_formulas(value, axes_of(mesh), constants)
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
        return parsed


def read_problem(path: PathLike) -> ProblemFile:
    """Read and check the TOML problem file at `path`. Its mesh is looked for from the file's folder."""
    check_path(path)
    table = read_table(path)
    refuse_unused_constants(path, table, overrides={})
    return problem_file_from(table, Path(path).parent)


def problem_file_from(table: Mapping[str, object], folder: PathLike = ".") -> ProblemFile:
    """The problem file with the contents `table`. Its mesh is looked for from `folder`."""
    checked = checked_table(table)
    if "mesh" not in checked:
        raise InputError('The problem names no mesh. Add a line such as mesh = "plate.msh" at the top of the file.')
    problem = {key: checked[key] for key in DATA_KEYS if key in checked}
    problem_from(problem)  # Keys that do not go together are refused before the mesh is read.

    solver = dict(checked.get("solver", {}))
    if "method" in solver:
        solver["solver"] = solver.pop("method")
    sweep = checked.get("sweep", {})
    ranges = {name: values for name, values in sweep.items() if name not in SAMPLING_KEYS}
    stated = checked.get("constants", {})
    middles = {name: (min(values) + max(values)) / 2 for name, values in ranges.items() if name not in stated}
    # `Path.expanduser` would raise for a name such as "~old.msh".
    mesh_path = os.path.expanduser(checked["mesh"].replace("\\", "/"))
    return ProblemFile(
        mesh=Path(folder, mesh_path),
        table=checked,
        problem=problem,
        degree=checked.get("degree"),
        refine=RefineSection(**checked.get("refine", {})),
        constants=middles | stated,
        reading={"split": checked.get("split", True), "seams": checked.get("seams")},
        solver=solver,
        network=checked.get("network", {}),
        ranges=ranges,
        sampling={key: value for key, value in sweep.items() if key in SAMPLING_KEYS},
    )


def _constant_values(stated: Mapping[str, float | str], mesh: Mesh) -> dict[str, float]:
    """The number that each constant stands for."""
    values: dict[str, float] = {}
    any_point = mesh.points[:1]
    for name, value in stated.items():
        formula = Formula(str(value), axes="", constants=values)
        if name in tuple(axes_of(mesh)) or formula.shape:
            raise InputError(f"The constant {name!r} must be one number, and not be named like a coordinate.")
        values[name] = float(formula(any_point)[0])
    return values


def _with_formulas(data: object, axes: str, constants: Mapping[str, float]) -> object:
    """`data` with a `Formula` for each text in it, in tables and lists too. "[x, free]" becomes a list of two."""
    if isinstance(data, Mapping):
        return {key: _with_formulas(value, axes, constants) for key, value in data.items()}
    data = components(data)
    if isinstance(data, list):
        return [_with_formulas(entry, axes, constants) for entry in data]
    if isinstance(data, str) and data not in FREE_WORDS:
        return Formula(data, axes, constants)
    return data
