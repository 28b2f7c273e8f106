"""`fem2relu solve`: from a mesh or a problem file to a saved network."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import fem2relu as f2r
from fem2relu.cli import options
from fem2relu.cli.exit_status import ExitStatus, exit_with_report, report_errors
from fem2relu.cli.input_function import stated_problem
from fem2relu.cli.options import flag, given, option
from fem2relu.cli.output_paths import check_network_output, check_outputs, network_path_for
from fem2relu.cli.progress import show_progress
from fem2relu.cli.summaries import WrittenFile
from fem2relu.cli.surrogate_builds import solve_sweep
from fem2relu.cli.verify_and_save import BuildReport, verify_and_save
from fem2relu.cli.workers import Workers
from fem2relu.errors import InputError
from fem2relu.support.text import stage

# NAME=DATA, parted at the first equals sign unless that belongs to a formula's ==, <=, >= or !=.
_NAMED_DATA = re.compile(r"(?P<name>[^=]*[^=<>!])=(?!=)(?P<data>.*)", re.DOTALL)

#: The texts of an option that may be repeated.
Texts = list[str] | None


def _term(help: str) -> object:
    return option(help=help, metavar="DATA", panel="The equation −∇·(A∇u) + b·∇u + cu = f")


def _condition(help: str) -> object:
    return option(help=help, metavar="DATA", panel="Boundary conditions")


def _at_point(help: str, metavar: str) -> object:
    return option(help=f"{help} Repeat for several.", metavar=metavar, panel="Loads at points")


def _elements(help: str, metavar: str) -> object:
    return option(help=help, metavar=metavar, panel="The elements")


def run(
    path: Annotated[Path, Argument(metavar="MESH", help="A mesh file, or a problem file (.toml).")],
    output: options.NetworkOutput = None,
    source: Annotated[Texts, _term("f. Default: 0.")] = None,
    diffusion: Annotated[Texts, _term("A, a scalar or a matrix. Default: 1.")] = None,
    convection: Annotated[Texts, _term("b, a vector such as '[1, 0]'. Default: 0.")] = None,
    reaction: Annotated[Texts, _term("c. Default: 0.")] = None,
    dirichlet: Annotated[Texts, _condition("g in u = g.")] = None,
    neumann: Annotated[Texts, _condition("g in A∇u·n = g. Default: 0, insulated.")] = None,
    robin: Annotated[Texts, _condition("'[α, g]' in A∇u·n + αu = g.")] = None,
    point_source: Annotated[Texts, _at_point("A source of strength Q at a point.", "X,Y=Q")] = None,
    point_load: Annotated[Texts, _at_point("A force at a point, for an elastic problem file.", "X,Y=FX,FY")] = None,
    degree: Annotated[int | None, _elements("The polynomial degree. Default: 1, in elasticity 2.", "P")] = None,
    refine: Annotated[int | None, _elements("Halve every edge N times.", "N")] = None,
    graded: Annotated[int | None, _elements("Add N layers toward each corner.", "N")] = None,
    hp: Annotated[int | None, _elements("Add N layers toward each corner, with degrees to match.", "N")] = None,
    max_nodes: Annotated[int | None, _elements("Refine adaptively, up to N nodes.", "N")] = None,
    max_error: Annotated[float | None, _elements("Refine adaptively, to this estimated error.", "EPS")] = None,
    construction: options.Construction = None,
    tol: options.Tol = None,
    norm: options.Norm = None,
    activation: options.Activation = None,
    margin: options.MarginWidth = None,
    dtype: options.Dtype = None,
    max_layers: options.MaxLayers = None,
    compress: options.Compress = False,
    max_weights: options.MaxWeights = None,
    seams: options.Seams = None,
    split: Annotated[bool, flag("--split", help="What solve does anyway.", hidden=True)] = False,
    save_solution: Annotated[Path | None, option(help="Also write the solution for ParaView.", metavar="U.vtu")] = None,
    thorough: options.Thorough = False,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Solve an elliptic problem, then compile, verify and save the solution.

    DATA is a number or a formula, such as 'sin(pi*x)*y^2'.
    For named regions or boundaries, repeat the option with NAME=DATA.
    Options override the entries of a problem file. With a sweep in that, the network takes those constants as inputs.
    """
    with report_errors(as_json):
        with show_progress():
            data = given(source=source, diffusion=diffusion, convection=convection, reaction=reaction)
            data |= given(dirichlet=dirichlet, neumann=neumann, robin=robin)
            settings = {key: _parse_data(f"--{key}", texts) for key, texts in data.items()}
            settings |= given(
                point_sources=[_parse_point_data("--point-source", text) for text in point_source or ()],
                point_loads=[_parse_point_data("--point-load", text) for text in point_load or ()],
                degree=degree,
                seams=seams,
                split=split,
                refine=given(uniform=refine, graded=graded, hp=hp, max_nodes=max_nodes, tol=max_error),
                network=options.compile_keywords(
                    construction, tol, norm, activation, margin, dtype, max_layers, compress, max_weights
                ),
            )
            workers = Workers(jobs, scheduler)
            report = _solve(path, settings, network_path_for(path, output), save_solution, workers, thorough=thorough)
        exit_with_report(report, report.rows(), as_json, ExitStatus.of_verification(report.ok))


def _solve(
    path: Path,
    settings: Mapping[str, Any],
    network_path: Path | None,
    solution_path: Path | None,
    workers: Workers,
    *,
    thorough: bool,
) -> BuildReport:
    """Solve, compile, verify and save. `settings` has the form of a problem file, and overrides `path` if it is one."""
    from fem2relu.io.vtu import check_solution_path
    from fem2relu.pde.problem_file import read_table, refuse_unused_constants

    problem = stated_problem(path, settings)
    if problem.constants:
        refuse_unused_constants(path, read_table(path), settings)
    options.check_compile_keywords(problem.network)
    check_outputs([network_path, solution_path], inputs=[path, *problem.file.sources])
    check_network_output(network_path)
    if solution_path is not None:
        check_solution_path(solution_path)

    if problem.ranges:
        if solution_path is not None:
            raise InputError("A sweep has many solutions. Leave out --save-solution, or the [sweep].")
        return solve_sweep(problem, path, workers, network_path, thorough=thorough)
    u = problem.solve()
    net = f2r.compile(u, **problem.network).with_info(problem=problem.record())
    report = verify_and_save(net, u, path, network_path, thorough=thorough)
    if solution_path is None:
        return report
    stage("writing the solution")
    f2r.write_solution(u, solution_path)
    return report._replace(solution=WrittenFile.at(solution_path))


def _parse_data(option_name: str, texts: Sequence[str]) -> str | dict[str, str]:
    """The value of an option that is given once as DATA, or once for each name as NAME=DATA."""
    matches = [match for match in map(_NAMED_DATA.fullmatch, texts) if match]
    if len(texts) == 1 and not matches:
        return texts[0]
    by_name = {match["name"].strip(): match["data"] for match in matches}
    if len(by_name) < len(texts):
        quoted = " and ".join(map(repr, texts))
        raise InputError(f"{option_name} is given as {quoted}. Give one value, or NAME=VALUE once for each name.")
    return by_name


def _parse_point_data(option_name: str, text: str) -> list[str]:
    """POINT=VALUE as a pair of formulas. The brackets around a point or a vector may be left out."""
    match = _NAMED_DATA.fullmatch(text)
    if not match:
        raise InputError(f"{option_name} is given as {text!r}. Give POINT=VALUE, such as 0.5,0.5=1.")
    # With a space after each comma, 0,5 is not taken for a decimal number.
    sides = (side.strip().replace(",", ", ") for side in match.groups())
    return [f"({side})" if "," in side else side for side in sides]
