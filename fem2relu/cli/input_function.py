"""Which function an input file stands for: some of its fields, formulas on its mesh, or the solution of a problem."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.errors import InputError, MeshError

if TYPE_CHECKING:
    from fem2relu.cli.derived_functions import Function
    from fem2relu.io.meshes import Seams, Step
    from fem2relu.pde.problem_file import ProblemFile


@dataclass(frozen=True)
class FunctionSelection:
    """The options that choose a function in a mesh file. With neither `field` nor `formula`, it is the only field.

    None means that nothing was asked for. Saved networks record these fields by name, in `info.source`.
    """

    field: Sequence[str] | None = None
    formula: Sequence[str] | None = None
    degree: int | None = None
    step: Step = None
    split: bool | None = None
    seams: Seams = None
    average: bool | None = None
    drop_padding: bool | None = None

    def __post_init__(self) -> None:
        if self.formula and (self.field or self.step is not None):
            raise InputError("--formula takes only the mesh from the file, so it cannot go with --field or --step.")
        if self.formula and (self.average or self.drop_padding):
            raise InputError("--average and --drop-padding change a field of the file. With --formula, leave them out.")

    @classmethod
    def from_options(
        cls,
        field: options.Fields,
        formula: options.Formulas,
        degree: options.Degree,
        step: options.Step,
        split: options.Split,
        seams: options.Seams,
        average: options.Average,
        drop_padding: options.DropPadding,
    ) -> FunctionSelection:
        """The selection that these options of a command state."""
        parsed_step = _parse_step(step)
        given = options.given(field=field, formula=formula, degree=degree, step=parsed_step, split=split, seams=seams)
        return cls(**given, **options.given(average=average, drop_padding=drop_padding))

    @property
    def expression(self) -> str | list[str]:
        """The formulas as the library takes them: a single one gives a scalar function, and a list a vector."""
        formulas = list(self.formula or ())
        return formulas[0] if len(formulas) == 1 else formulas

    def simplices(self, file: f2r.MeshFile, reuse: f2r.Mesh | f2r.CellMesh | None = None) -> f2r.Mesh:
        """The file's mesh, where none of its fields is wanted. It is `reuse`, if that has the same points and cells."""
        # There are no values to lose by splitting cells, and none that could jump across a seam.
        return file.mesh(split=True, seams=self.seams or "join", reuse=reuse)

    def mesh(self, file: f2r.MeshFile, reuse: f2r.Mesh | f2r.CellMesh | None = None) -> f2r.Mesh | f2r.CellMesh:
        """`simplices`, or the file's own cells if those make no conforming mesh, as on a surface."""
        try:
            return self.simplices(file, reuse)
        except MeshError:
            return file.cells()

    def function(self, file: f2r.MeshFile, reuse: f2r.Mesh | f2r.CellMesh | None = None) -> Function:
        """The selected function. It lives on `reuse`, if that has the file's points and cells."""
        from fem2relu.cli.derived_functions import at_degree, averaged, of_formula

        if self.formula:
            return of_formula(self.mesh(file, reuse), self.expression, self.degree or 1)
        u = file.function(
            self.field,
            step=self.step,
            split=bool(self.split),
            seams=self.seams,
            drop_padding=bool(self.drop_padding),
            reuse=reuse,
        )
        if self.average:
            u = averaged(u)
        return u if self.degree is None or self.degree == u.degree else at_degree(u, self.degree)

    def record(self) -> dict[str, Any]:
        """What was asked for, as JSON data."""
        return {key: value for key, value in asdict(self).items() if value is not None}

    def completed_from(self, record: Mapping[str, Any]) -> FunctionSelection:
        """This selection, with what it leaves open taken from the `record` of an earlier one, as far as that suits."""
        suitable = {field.name for field in fields(self)}
        if self.formula:
            suitable -= {"field", "step", "average", "drop_padding"}
        elif self.field:
            suitable -= {"formula", "degree"}
        inherited = {key: value for key, value in record.items() if key in suitable}
        return FunctionSelection(**(inherited | self.record()))


def _parse_step(text: str | None) -> int | float | str | None:
    """The value of --step. A whole number counts steps, and a decimal number is a time."""
    if text is None or text == "all":
        return text
    try:
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        raise InputError(f"--step is {text!r}. Give a step such as 3, a time such as 2.0, or 'all'.") from None


def stated_problem(path: Path, settings: Mapping[str, Any]) -> ProblemFile:
    """The problem that `settings` state on a mesh file, or that of a problem file with `settings` overriding it.

    `settings` has the form of a problem file's contents.
    """
    from fem2relu.pde.problem_file import problem_file_from, read_table

    if is_problem_file(path):
        return problem_file_from(_overridden(read_table(path), settings), path.parent)
    # The path is set afterwards, since in a problem file's contents a backslash or a tilde would be translated.
    return replace(problem_file_from({**settings, "mesh": ""}), mesh=path)


def is_problem_file(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _overridden(table: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`table` with `changes`. Where both have a table under one key, as for named boundaries, those are merged."""
    merged = {**table, **changes}
    for key in table.keys() & changes.keys():
        if isinstance(table[key], Mapping) and isinstance(changes[key], Mapping):
            merged[key] = {**table[key], **changes[key]}
    return merged


class ReferenceFunction(NamedTuple):
    """What a saved network is compared with."""

    function: Function
    #: As in "T in result.vtu".
    description: str
    #: Every file that was read.
    sources: tuple[Path, ...]


def read_reference(net: f2r.Network, path: Path, selection: FunctionSelection) -> ReferenceFunction:
    """The function in `path` to compare `net` with. What `selection` leaves open, the network's own record decides."""
    is_chosen = bool(selection.field or selection.formula) or selection.step is not None
    problem_changes = options.given(degree=selection.degree, seams=selection.seams)

    if is_problem_file(path):
        if is_chosen:
            raise InputError(
                f"{path}: a problem file stands for its solution. Leave out --field, --formula and --step."
            )
        problem = stated_problem(path, problem_changes)
        return ReferenceFunction(_solution_for(net, problem), f"the solution of {path}", (path, *problem.file.sources))

    recorded_problem = net.info.problem
    if is_chosen or not recorded_problem:
        return _selected_reference(net, f2r.MeshFile(path), selection)

    problem = stated_problem(path, {**recorded_problem, **problem_changes})
    file = problem.file
    # Fields in the file that the problem was solved on cannot be its solution. In any other file they are taken as it.
    was_solved_on = path.name == recorded_problem.get("mesh")
    if was_solved_on or not any(field.nodal for field in file.fields):
        description = f"the recorded problem, solved again on {path}"
        return ReferenceFunction(_solution_for(net, problem), description, file.sources)
    return _selected_reference(net, file, selection)


def _compiled_degree(net: f2r.Network) -> int | None:
    """The degree of the function that `net` was compiled from. None after compression, which chooses its own."""
    budget = net.info.error_budget
    is_compressed = budget is not None and bool(budget.of_cause("compression").terms)
    return None if is_compressed else net.info.degree


def _solution_for(net: f2r.Network, problem: ProblemFile) -> f2r.Solution:
    """The solution of `problem`. With no degree given, version 0.1 solved elasticity at degree 1 too."""
    if _compiled_degree(net) == 1 and problem.degree is None and problem.refine.hp is None:
        return replace(problem, degree=1).solve()
    return problem.solve()


def _selected_reference(net: f2r.Network, file: f2r.MeshFile, selection: FunctionSelection) -> ReferenceFunction:
    """Fields of the file, or formulas on its mesh: by default those that `net` was compiled from."""
    if selection.formula and selection.degree is None and (degree := _compiled_degree(net)):
        selection = replace(selection, degree=degree)
    selection = selection.completed_from(net.info.source or {})
    if selection.formula:
        description = f"{', '.join(selection.formula)} on {file.path}"
    else:
        description = f"{', '.join(selection.field or ['the field'])} in {file.path}"
    return ReferenceFunction(selection.function(file), description, file.sources)
