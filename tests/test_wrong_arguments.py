"""Each argument of each public function, in turn, gets a value of the wrong kind. No foreign exception may come out."""

import inspect
from functools import cache, partial
from inspect import Parameter
from types import SimpleNamespace

import numpy as np
import pytest
import skfem
from matplotlib import pyplot
from shapes import MESHES, grid

import fem2relu as f2r
from fem2relu import approximate, calculus

BOX = [(0, 1), (0, 1)]
X = [[0.3, 0.4]]


@cache
def good():
    mesh = (
        f2r.Mesh(*grid(2))
        .with_boundaries({"left": lambda x: x[:, 0] == 0})
        .with_regions({"all": lambda x: x[:, 0] > 0})
    )
    u = f2r.solve(mesh, source=1, dirichlet=0)
    return SimpleNamespace(mesh=mesh, u=u, net=f2r.compile(u), basis=f2r.skfem_basis(mesh), file=MESHES / "result.vtu")


def wrong_values():
    return {
        "None": None,
        "text": "nonsense",
        "a mesh": good().mesh,
        "a function": good().u,
        "a network": good().net,
        "a solver's object": skfem.MeshTri(),
        "an array": np.ones((3, 5, 2)),
        "ragged lists": [[1, 2], [3]],
        "an empty list": [],
        "a mapping": {"a": None},
        "NaN": np.nan,
        "a negative number": -3,
    }


def saved():
    f2r.save(good().net, "good.safetensors")
    return "good.safetensors"


#: For each name, a function of the good objects that gives what to call, and its good arguments from the first on.
CALLS = {
    "Mesh": lambda g: (f2r.Mesh, *grid(1)),
    "clean_mesh": lambda g: (f2r.clean_mesh, *grid(1)),
    "read_mesh": lambda g: (f2r.read_mesh, MESHES / "interval.msh"),
    "MeshFile": lambda g: (f2r.MeshFile, MESHES / "interval.msh"),
    "mesh.boundary": lambda g: (g.mesh.boundary, "left"),
    "mesh.region": lambda g: (g.mesh.region, "all"),
    "mesh.with_boundaries": lambda g: (g.mesh.with_boundaries, {}),
    "mesh.with_regions": lambda g: (g.mesh.with_regions, {}),
    "mesh.locate": lambda g: (g.mesh.locate, X),
    "mesh.refined": lambda g: (g.mesh.refined,),
    "mesh.graded": lambda g: (g.mesh.graded, 1, [[0, 0]]),
    "FEFunction": lambda g: (f2r.FEFunction, g.mesh, g.u.values),
    "from_cells": lambda g: (f2r.FEFunction.from_cells, g.mesh, np.ones(len(g.mesh.cells))),
    "CellFunction": lambda g: (f2r.CellFunction, g.mesh, [g.u.values[g.mesh.cells]]),
    "from_skfem": lambda g: (f2r.FEFunction.from_skfem, g.basis, g.u.values),
    "skfem_basis": lambda g: (f2r.skfem_basis, g.mesh),
    "read_function": lambda g: (f2r.read_function, g.file, "T"),
    "interpolate": lambda g: (f2r.interpolate, g.mesh, "x"),
    "interpolate of a function": lambda g: (f2r.interpolate, g.mesh, g.u),
    "interpolate_hp": lambda g: (f2r.interpolate_hp, (0, 1), "x", 2),
    "u": lambda g: (g.u.__call__, X),
    "u.gradient": lambda g: (g.u.gradient, X),
    "u.norm": lambda g: (g.u.norm,),
    "u.error": lambda g: (g.u.error, 0, "h1"),
    "cell data": lambda g: (g.u.by_cells().__call__, X),
    "cell data.gradient": lambda g: (g.u.by_cells().gradient, X),
    "cell data.norm": lambda g: (g.u.by_cells().norm,),
    "cell data.error": lambda g: (g.u.by_cells().error, 0, "h1"),
    "u.flux": lambda g: (g.u.flux, X),
    "distance": lambda g: (f2r.distance, g.u, 0, g.mesh, "h1"),
    "write_solution": lambda g: (f2r.write_solution, g.u, "u.vtu"),
    "solve": lambda g: (f2r.solve, g.mesh, {"dirichlet": 0}),
    "solve_elasticity": lambda g: (
        f2r.solve_elasticity,
        g.mesh,
        {"young": 1, "poisson": 0.3, "displacement": 0, "body_force": 0, "traction": {}, "plane": "strain"},
    ),
    "solve_adaptive": lambda g: (f2r.solve_adaptive, g.mesh, {"max_nodes": 12, "source": 1, "dirichlet": 0}),
    "solve_hp": lambda g: (f2r.solve_hp, g.mesh, 1, {"source": 1, "dirichlet": 0}),
    "read_problem": lambda g: (f2r.read_problem, MESHES.parent / "examples" / "plate.toml"),
    "compile": lambda g: (f2r.compile, g.u),
    "surrogate": lambda g: (f2r.surrogate, [g.u, g.u], {"t": [0, 1]}, {"tol": 1e-3}),
    "sweep": lambda g: (f2r.sweep, lambda t: g.u, {"t": [0, 1]}, {"tol": 1e-3}),
    "verify of a surrogate": lambda g: (f2r.verify, f2r.surrogate([g.u, g.u], {"t": [0, 1]}), [g.u, g.u]),
    "courant": lambda g: (f2r.courant, g.mesh),
    "verify": lambda g: (f2r.verify, g.net, g.u),
    "Network": lambda g: (f2r.Network, [([[1]], 0)]),
    "net": lambda g: (g.net.__call__, X),
    "net.forward": lambda g: (g.net.forward, X),
    "net.gradient": lambda g: (g.net.gradient, X),
    "net.contains": lambda g: (g.net.contains, X),
    "net.covers": lambda g: (g.net.covers, X),
    "net.with_values": lambda g: (g.net.with_values, g.u.values),
    "save": lambda g: (f2r.save, g.net, "net.safetensors"),
    "load": lambda g: (f2r.load, saved()),
    "read_onnx": lambda g: (f2r.read_onnx, f2r.to_onnx(calculus.hat(), "dense.onnx", dense=True).path),
    "to_torch": lambda g: (f2r.to_torch, g.net),
    "to_jax": lambda g: (f2r.to_jax, g.net),
    "to_c": lambda g: (f2r.to_c, calculus.hat(), "net.c"),
    "to_onnx": lambda g: (f2r.to_onnx, calculus.hat(), "net.onnx"),
    "extrema": lambda g: (f2r.extrema, g.net, BOX),
    "prove": lambda g: (f2r.prove, g.net, g.u),
    "restrict": lambda g: (f2r.restrict, g.net, BOX),
    "to_vnnlib": lambda g: (f2r.to_vnnlib, g.net, "net.vnnlib", BOX),
    "plot": lambda g: (f2r.plot, calculus.hat()),
    "plot of an error": lambda g: (f2r.plot, calculus.hat(), "error", {"reference": "x"}),
    "plot of a hat": lambda g: (f2r.plot, f2r.Mesh(*grid(2, 1)), "hat"),
    "plot of regions": lambda g: (f2r.plot, calculus.hat(), "regions"),
    "plot of degrees": lambda g: (f2r.plot, f2r.interpolate(f2r.Mesh(*grid(2, 1)), "x"), "degrees"),
    "plot of convergence": lambda g: (f2r.plot, [calculus.square(2)], "convergence"),
    **{
        name: lambda g, name=name: (getattr(calculus, name), calculus.hat(), calculus.hat())
        for name in ["concatenate", "sparse_concatenate", "parallel", "full_parallel", "add", "minimum", "maximum"]
    },
    "scale": lambda g: (calculus.scale, g.net, 2),
    "multiply": lambda g: (calculus.multiply, g.net, g.net),
    "power": lambda g: (calculus.power, g.net, 2),
    "ranges": lambda g: (calculus.ranges, g.net),
    "net + other": lambda g: (g.net.__add__, g.net),
    "net / number": lambda g: (g.net.__truediv__, 2),
    "net[key]": lambda g: (g.net.__getitem__, 0),
    "pad": lambda g: (calculus.pad, calculus.hat(), 3),
    "prune": lambda g: (calculus.prune, g.net),
    "affine": lambda g: (calculus.affine, [[1, 2]]),
    "identity": lambda g: (calculus.identity, 2),
    "approximate_identity": lambda g: (calculus.approximate_identity, 2, "tanh"),
    "identity_weights": lambda g: (calculus.identity_weights, "sin(x)"),
    "hat": lambda g: (calculus.hat,),
    "min_of": lambda g: (calculus.min_of, 2),
    "max_of": lambda g: (calculus.max_of, 2),
    "sawtooth": lambda g: (calculus.sawtooth, 2),
    "square": lambda g: (calculus.square, 2),
    "product": lambda g: (calculus.product,),
    "bit_product": lambda g: (calculus.bit_product, 2),
    "smooth": lambda g: (approximate.smooth, "x", [(0, 1)], {"cells": 1}),
    "horizon": lambda g: (approximate.horizon, 0.5, BOX, {"cells": 1}),
    "piecewise": lambda g: (approximate.piecewise, 1, 1, "x - 0.5", [(0, 1)], {"cells": 1}),
    "bspline": lambda g: (approximate.bspline, 2),
}


def with_one_wrong_argument(function, *arguments):
    """(parameter, name of the wrong value, call). A last mapping that is not empty holds keyword arguments."""
    keywords = {}
    if arguments and isinstance(arguments[-1], dict) and arguments[-1]:
        *arguments, keywords = arguments
    function(*arguments, **keywords)
    parameters = inspect.signature(function).parameters
    named = [name for name, parameter in parameters.items() if parameter.kind is not parameter.VAR_KEYWORD]
    for position, name in enumerate(dict.fromkeys([*named, *keywords])):
        is_given = position < len(arguments) and (name in parameters and parameters[name].kind < Parameter.KEYWORD_ONLY)
        for kind, value in wrong_values().items():
            if is_given:
                yield (
                    name,
                    kind,
                    partial(function, *arguments[:position], value, *arguments[position + 1 :], **keywords),
                )
            else:
                yield name, kind, partial(function, *arguments, **{**keywords, name: value})


@pytest.mark.parametrize("name", CALLS)
def test_a_wrong_argument_is_refused_in_the_projects_own_words(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    foreign = []
    for parameter, kind, call in with_one_wrong_argument(*CALLS[name](good())):
        try:
            call()  # Some of the values suit some parameters.
        except f2r.Fem2ReluError:
            pass
        except Exception as error:
            foreign.append(f"{parameter} = {kind}: {error!r}")
        pyplot.close("all")
    assert not foreign


def test_every_public_function_is_called():
    public = [getattr(module, name) for module in (f2r, calculus, approximate) for name in module.__all__]
    assert {function.__name__ for function in public if inspect.isfunction(function)} <= set(CALLS)
