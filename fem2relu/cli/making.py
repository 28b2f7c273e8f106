"""The commands that read a mesh: solve, compile, check and verify."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from fem2relu.cli import options as o
from fem2relu.cli.options import by_name, flag, given, option
from fem2relu.cli.session import Status, finish, session, working

if TYPE_CHECKING:
    from fem2relu.jobs.compiling import Compiler

EQUATION, BOUNDARY, ELEMENTS = "The equation −∇·(A∇u) + b·∇u + cu = f", "Boundary conditions", "The elements"

Texts = list[str] | None
Output = Annotated[str | None, option(None, "The network file to write, or a folder for it.", "NET", "-o", "--output")]


def solve(
    path: Annotated[Path, Argument(metavar="MESH", help="A mesh file, or a problem file (.toml).")],
    output: Output = None,
    source: Annotated[Texts, option(EQUATION, "f. Default: 0.", "DATA")] = None,
    diffusion: Annotated[Texts, option(EQUATION, "A, a scalar or a matrix. Default: 1.", "DATA")] = None,
    convection: Annotated[Texts, option(EQUATION, "b, a vector such as '[1, 0]'. Default: 0.", "DATA")] = None,
    reaction: Annotated[Texts, option(EQUATION, "c. Default: 0.", "DATA")] = None,
    dirichlet: Annotated[Texts, option(BOUNDARY, "g in u = g.", "DATA")] = None,
    neumann: Annotated[Texts, option(BOUNDARY, "g in A∇u·n = g. Default: 0, insulated.", "DATA")] = None,
    robin: Annotated[Texts, option(BOUNDARY, "'[α, g]' in A∇u·n + αu = g.", "DATA")] = None,
    degree: Annotated[int | None, option(ELEMENTS, "The polynomial degree. Default: 1.", "P")] = None,
    refine: Annotated[int | None, option(ELEMENTS, "Halve every edge N times.", "N")] = None,
    graded: Annotated[int | None, option(ELEMENTS, "Add N layers toward each corner.", "N")] = None,
    hp: Annotated[int | None, option(ELEMENTS, "Add N layers toward each corner, with degrees to match.", "N")] = None,
    max_nodes: Annotated[int | None, option(ELEMENTS, "Refine adaptively, up to N nodes.", "N")] = None,
    max_error: Annotated[float | None, option(ELEMENTS, "Refine adaptively, to this estimated error.", "EPS")] = None,
    construction: o.ConstructionChoice = None,
    tol: o.Tol = None,
    norm: o.NormChoice = None,
    activation: o.ActivationChoice = None,
    seams: o.Seams = None,
    split: Annotated[bool, flag(None, "What solve does anyway.", "--split", hidden=True)] = False,
    save_solution: Annotated[Path | None, option(None, "Also write the solution for ParaView.", "U.vtu")] = None,
    thorough: o.Thorough = False,
    as_json: o.Json = False,
) -> None:
    """Solve an elliptic problem, then compile, verify and save the solution.

    DATA is a number or a formula, such as 'sin(pi*x)*y^2'.
    For named regions or boundaries, repeat the option with NAME=DATA.
    Options override the entries of a problem file.
    """
    with session(as_json):
        with working():
            from fem2relu.cli.reports import build_rows
            from fem2relu.jobs.solving import solve_file

            data = given(source=source, diffusion=diffusion, convection=convection, reaction=reaction)
            data |= given(dirichlet=dirichlet, neumann=neumann, robin=robin)
            settings = {key: by_name(f"--{key}", texts) for key, texts in data.items()} | given(
                degree=degree,
                seams=seams,
                split=split,
                refine=given(uniform=refine, graded=graded, hp=hp, max_nodes=max_nodes, tol=max_error),
                network=o.network_from(construction, tol, norm, activation),
            )
            build = solve_file(path, settings, output, save_solution, thorough=thorough)
        finish(build, build_rows(build), as_json, Status.of(build.ok))


def compile(
    paths: Annotated[list[Path], Argument(metavar="FILE...", help="Result files, or meshes for --formula.")],
    output: Output = None,
    field: o.Fields = None,
    formula: o.Formulas = None,
    degree: o.Degree = None,
    step: o.Step = None,
    split: o.Split = False,
    seams: o.Seams = None,
    construction: o.ConstructionChoice = None,
    tol: o.Tol = None,
    norm: o.NormChoice = None,
    activation: o.ActivationChoice = None,
    thorough: o.Thorough = False,
    as_json: o.Json = False,
) -> None:
    """Compile a file's field or a formula, then verify and save the network.

    With several files, -o names a folder. A repeated mesh is compiled once, and a bad file does not stop the rest.
    """
    with session(as_json):
        from fem2relu.cli.reports import build_rows
        from fem2relu.jobs.compiling import Compiler
        from fem2relu.jobs.outputs import is_folder

        selection = o.selection_from(field, formula, degree, step, split, seams)
        compiler = Compiler(selection, o.network_from(construction, tol, norm, activation), thorough)
        target = None if output is None else Path(output)
        if len(paths) > 1 or is_folder(output):
            _compile_batch(compiler, list(dict.fromkeys(paths)), target, as_json)
        with working():
            build = compiler.file(paths[0], target)
        finish(build, build_rows(build), as_json, Status.of(build.ok))


def _compile_batch(compiler: "Compiler", paths: list[Path], folder: Path | None, as_json: bool) -> None:
    from fem2relu.cli.console import err, out
    from fem2relu.cli.reports import batch_line, batch_rows
    from fem2relu.jobs.compiling import Batch

    results, pending = [], compiler.batch(paths, folder)
    for n in range(1, len(paths) + 1):
        with working():
            results.append(next(pending))
        (out if results[-1].ok and not as_json else err).print(batch_line(results[-1], n, len(paths)))
    batch = Batch.of(results)
    finish(batch, batch_rows(batch, folder), as_json, Status.BAD_INPUT if batch.refused else Status.of(batch.ok))


def check(
    path: Annotated[Path, Argument(metavar="MESH", help="A mesh or result file.")],
    seams: o.Seams = None,
    split: Annotated[bool, flag(None, "What check does anyway.", "--split", hidden=True)] = False,
    as_json: o.Json = False,
) -> None:
    """Validate a mesh, and report its convexity, quality, named parts and fields."""
    with session(as_json):
        with working():
            from fem2relu.cli.reports import check_rows
            from fem2relu.jobs.checking import check_file

            report = check_file(path, **given(seams=seams))
        finish(report, check_rows(report), as_json)


def verify(
    network: o.Net,
    path: Annotated[Path, Argument(metavar="FILE", help="A result file, a mesh or a problem file.")],
    field: o.Fields = None,
    formula: o.Formulas = None,
    degree: o.Degree = None,
    step: o.Step = None,
    split: o.Split = False,
    seams: o.Seams = None,
    thorough: o.Thorough = False,
    as_json: o.Json = False,
) -> None:
    """Compare a saved network with the function in a file.

    By default that is the field, formula or problem that the network records.
    """
    with session(as_json):
        with working():
            from fem2relu.cli.reports import comparison_rows
            from fem2relu.jobs.verifying import verify_file

            selection = o.selection_from(field, formula, degree, step, split, seams)
            report = verify_file(network, path, selection, thorough=thorough)
        finish(report, comparison_rows(report), as_json, Status.of(report.ok))
