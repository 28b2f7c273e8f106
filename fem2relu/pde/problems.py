"""The problems that can be solved, as users state them. A problem is laid on a mesh, or on each of many."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from fem2relu.errors import InputError, SolveError
from fem2relu.fem.expression import Expression, ExpressionLike, axes_of
from fem2relu.fem.formula import components
from fem2relu.fem.mesh import Mesh
from fem2relu.pde.boundary import assign, refuse_overlap
from fem2relu.pde.equation import Equation, Fixed, Loaded, Material, Part
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.text import place, suggestion

#: How text says that a component of a displacement is not given.
FREE = ("free", "None")


@dataclass(frozen=True)
class Elliptic:
    """−∇·(A∇u) + b·∇u + cu = f, with u = g, A∇u·n = g or A∇u·n + αu = g on parts of the boundary."""

    source: ExpressionLike = 0
    diffusion: ExpressionLike = 1
    convection: ExpressionLike = 0
    reaction: ExpressionLike = 0
    dirichlet: ExpressionLike | None = None
    neumann: ExpressionLike | None = None
    robin: ExpressionLike | None = None

    def on(self, mesh: Mesh) -> Equation:
        d = mesh.dim
        given = assign(mesh, dirichlet=self.dirichlet, neumann=self.neumann, robin=self.robin)
        fixed = [Fixed(part, 0, _scalar(g, mesh, "The Dirichlet value", part)) for part, g in given["dirichlet"]]
        loaded = [Loaded(part, _scalar(g, mesh, "The Neumann value", part)) for part, g in given["neumann"]]
        loaded += [_robin(pair, mesh, part) for part, pair in given["robin"]]
        refuse_overlap(mesh, fixed, loaded, components=1)
        diffusion = Expression(self.diffusion, mesh, "The diffusion", [(), (d, d)])
        convection = Expression(self.convection, mesh, "The convection", [(d,)], default=0)
        reaction = Expression(self.reaction, mesh, "The reaction", [()], default=0)
        return Equation(
            mesh,
            Material((diffusion,), _conductivity),
            Expression(self.source, mesh, "The source", [()], default=0),
            tuple(fixed),
            tuple(loaded),
            None if convection.is_zero else convection,
            None if reaction.is_zero else reaction,
        )


@dataclass(frozen=True)
class Elasticity:
    """−∇·σ = f with σ = λ tr(ε) I + 2μ ε, and a displacement, a traction or a pressure on parts of the boundary."""

    young: ExpressionLike
    poisson: ExpressionLike
    body_force: ExpressionLike = 0
    displacement: ExpressionLike | None = None
    traction: ExpressionLike | None = None
    pressure: ExpressionLike | None = None
    plane: str | None = None

    def on(self, mesh: Mesh) -> Equation:
        d = mesh.dim
        if self.plane not in ((None, "strain", "stress") if d == 2 else (None,)):
            raise InputError(f'plane is {self.plane!r} on a {d}D mesh. It is "strain" or "stress", and only for 2D.')
        given = assign(mesh, displacement=self.displacement, traction=self.traction, pressure=self.pressure)
        fixed = [support for part, value in given["displacement"] for support in _supports(value, mesh, part)]
        loaded = [
            Loaded(part, Expression(t, mesh, f"The traction on {part.name}", [(d,)])) for part, t in given["traction"]
        ]
        loaded += [Loaded(part, _scalar(p, mesh, "The pressure", part), None, True) for part, p in given["pressure"]]
        refuse_overlap(mesh, fixed, loaded, components=d)
        moduli = (
            Expression(self.young, mesh, "Young's modulus", [()]),
            Expression(self.poisson, mesh, "Poisson's ratio", [()]),
        )
        return Equation(
            mesh,
            Material(moduli, partial(_hooke, self.plane)),
            Expression(self.body_force, mesh, "The body force", [(d,)], default=0),
            tuple(fixed),
            tuple(loaded),
            names=tuple(f"u{axis}" for axis in axes_of(mesh)),
            notes=(f"Solved in plane {self.plane or 'strain'}.",) * (d == 2),
        )


Problem = Elliptic | Elasticity


def problem_from(data: Mapping[str, Any]) -> Problem:
    """The problem that these keywords state: elasticity if any of them belongs to it."""
    keys = {kind: [field.name for field in fields(kind)] for kind in (Elliptic, Elasticity)}
    kind = Elliptic if set(data).isdisjoint(keys[Elasticity]) else Elasticity
    for key in data:
        if key not in keys[kind]:
            hint = suggestion(key, keys[kind])
            what = "a scalar problem" if kind is Elliptic else "elasticity"
            raise InputError(f"{key!r} is no part of {what}.{hint} It takes: {', '.join(keys[kind])}.")
    if missing := [field.name for field in fields(kind) if field.default is MISSING and field.name not in data]:
        raise InputError(f"Elasticity needs a value for {' and '.join(missing)}.")
    return kind(**data)


def _scalar(data: ExpressionLike, mesh: Mesh, what: str, part: Part) -> Expression:
    return Expression(data, mesh, f"{what} on {part.name}", [()])


def _robin(pair: Any, mesh: Mesh, part: Part) -> Loaded:
    if not isinstance(pair := components(pair), list | tuple) or len(pair) != 2:
        raise InputError(f"The Robin condition on {part.name} must be a pair (α, g), for A∇u·n + αu = g.")
    return Loaded(part, _scalar(pair[1], mesh, "The Robin value", part), _scalar(pair[0], mesh, "The Robin α", part))


def _supports(value: Any, mesh: Mesh, part: Part) -> Iterator[Fixed]:
    """One condition for each component that is not None or "free"."""
    what = f"The displacement on {part.name}"
    free = []
    if isinstance(value := components(value), list | tuple):
        free = [i for i, entry in enumerate(value) if entry is None or (isinstance(entry, str) and entry in FREE)]
        value = [0 if i in free else entry for i, entry in enumerate(value)]
    vector = Expression(value, mesh, what, [(mesh.dim,)])
    return (Fixed(part, i, vector) for i in range(mesh.dim) if i not in free)


def _conductivity(points: Floats, values: Floats) -> Floats:
    if values.ndim == 1:
        _require(values > 0, points, values, "The diffusion", "positive")
        values = values[:, None, None] * np.eye(points.shape[1])
    else:
        spectrum = np.linalg.eigvalsh(values + values.swapaxes(1, 2))
        _require(spectrum[:, 0] > 1e-15 * spectrum[:, -1], points, values, "The diffusion", "positive definite")
    return values[:, None, None]


def _hooke(plane: str | None, points: Floats, young: Floats, poisson: Floats) -> Floats:
    _require(young > 0, points, young, "Young's modulus", "positive")
    _require((poisson > -1) & (poisson < 0.5), points, poisson, "Poisson's ratio", "above −1 and below 0.5")
    eye = np.eye(points.shape[1])
    # The directions that the mesh lacks are either held, as in plane strain, or free of stress, as across a bar.
    held = len(eye) if plane == "stress" or len(eye) == 1 else 3
    shear = young / (2 + 2 * poisson)
    first = 2 * shear * poisson / (1 - (held - 1) * poisson)
    stretch = np.einsum("ai,bj->abij", eye, eye)
    twist = np.einsum("ab,ij->abij", eye, eye) + stretch.swapaxes(2, 3)
    return np.multiply.outer(first, stretch) + np.multiply.outer(shear, twist)


def _require(good: Bools, points: Floats, values: Floats, what: str, demand: str) -> None:
    if not good.all():
        i = good.argmin()
        raise SolveError(f"{what} is {values[i].tolist()} at {place(points[i])}. It must be {demand} everywhere.")
