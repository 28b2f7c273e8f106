"""The problems that can be solved, as users state them: with no mesh yet, so that one problem serves many meshes."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any

from fem2relu.errors import InputError
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.formula import components
from fem2relu.fem.mesh import Mesh
from fem2relu.pde.boundary_conditions import (
    EssentialCondition,
    FacetSet,
    NaturalCondition,
    assign_facets,
    refuse_overlap,
    refuse_pressure_inside,
)
from fem2relu.pde.equation import Equation
from fem2relu.pde.materials import Conductor, ElasticSolid
from fem2relu.pde.point_loads import PointLoads
from fem2relu.support.text import axis_names, suggestion

#: The words that leave a component of a displacement free, where None cannot be written: in a formula or in TOML.
FREE_WORDS = ("free", "None")

# The shape of a number at one point.
_SCALAR = ()


@dataclass(frozen=True)
class ScalarProblem:
    """−∇·(A∇u) + b·∇u + cu = f, with u = g, A∇u·n = g or A∇u·n + αu = g on parts of the boundary."""

    source: ExpressionLike = 0
    diffusion: ExpressionLike = 1
    convection: ExpressionLike = 0
    reaction: ExpressionLike = 0
    dirichlet: ExpressionLike | None = None
    neumann: ExpressionLike | None = None
    robin: ExpressionLike | None = None
    point_sources: ExpressionLike | None = None

    def on(self, mesh: Mesh) -> Equation:
        """This problem on `mesh`, with its names and shapes checked."""
        essential, natural = self._boundary_conditions(mesh)
        diffusion = Expression(self.diffusion, mesh, "The diffusion", [_SCALAR, (mesh.dim, mesh.dim)])
        convection = Expression(self.convection, mesh, "The convection", [(mesh.dim,)], default=0)
        reaction = Expression(self.reaction, mesh, "The reaction", [_SCALAR], default=0)
        return Equation(
            mesh,
            material=Conductor(diffusion),
            source=Expression(self.source, mesh, "The source", [_SCALAR], default=0),
            essential=tuple(essential),
            natural=tuple(natural),
            convection=None if convection.is_zero else convection,
            reaction=None if reaction.is_zero else reaction,
            point_loads=PointLoads.of(self.point_sources, mesh, "point_sources", _SCALAR),
        )

    def _boundary_conditions(self, mesh: Mesh) -> tuple[list[EssentialCondition], list[NaturalCondition]]:
        given = assign_facets(mesh, dirichlet=self.dirichlet, neumann=self.neumann, robin=self.robin)
        essential = []
        natural = []
        for facets, data in given["dirichlet"]:
            value = _scalar_on(facets, data, mesh, "The Dirichlet value")
            essential.append(EssentialCondition(facets, component=0, value=value))
        for facets, data in given["neumann"]:
            natural.append(NaturalCondition(facets, _scalar_on(facets, data, mesh, "The Neumann value")))
        for facets, data in given["robin"]:
            natural.append(_robin_condition(facets, data, mesh))
        refuse_overlap(mesh, essential, natural, components=1)
        return essential, natural


@dataclass(frozen=True)
class ElasticityProblem:
    """−∇·σ = f with σ = λ tr(ε) I + 2μ ε, and a displacement, a traction or a pressure on parts of the boundary."""

    young: ExpressionLike
    poisson: ExpressionLike
    body_force: ExpressionLike = 0
    displacement: ExpressionLike | None = None
    traction: ExpressionLike | None = None
    pressure: ExpressionLike | None = None
    point_loads: ExpressionLike | None = None
    plane: str | None = None

    def on(self, mesh: Mesh) -> Equation:
        """This problem on `mesh`, with its names and shapes checked."""
        is_planar = mesh.dim == 2
        is_known = isinstance(self.plane, str) and self.plane in ("strain", "stress")
        if self.plane is not None and not (is_planar and is_known):
            raise InputError(
                f'plane is {self.plane!r} on a {mesh.dim}D mesh. It is "strain" or "stress", and only for 2D.'
            )
        essential, natural = self._boundary_conditions(mesh)
        young = Expression(self.young, mesh, "Young's modulus", [_SCALAR])
        poisson = Expression(self.poisson, mesh, "Poisson's ratio", [_SCALAR])
        return Equation(
            mesh,
            material=ElasticSolid(mesh, young, poisson, self.plane),
            source=Expression(self.body_force, mesh, "The body force", [(mesh.dim,)], default=0),
            essential=tuple(essential),
            natural=tuple(natural),
            point_loads=PointLoads.of(self.point_loads, mesh, "point_loads", (mesh.dim,)),
            names=tuple(f"u{axis}" for axis in axis_names(mesh.dim, mesh.origin.axes)),
            notes=(f"Solved in plane {self.plane or 'strain'}.",) if is_planar else (),
        )

    def _boundary_conditions(self, mesh: Mesh) -> tuple[list[EssentialCondition], list[NaturalCondition]]:
        given = assign_facets(mesh, displacement=self.displacement, traction=self.traction, pressure=self.pressure)
        essential = []
        natural = []
        for facets, data in given["displacement"]:
            essential += _supports(facets, data, mesh)
        for facets, data in given["traction"]:
            traction = Expression(data, mesh, f"The traction on {facets.name}", [(mesh.dim,)])
            natural.append(NaturalCondition(facets, traction))
        for facets, data in given["pressure"]:
            refuse_pressure_inside(mesh, facets)
            pressure = _scalar_on(facets, data, mesh, "The pressure")
            natural.append(NaturalCondition(facets, pressure, is_pressure=True))
        refuse_overlap(mesh, essential, natural, components=mesh.dim)
        return essential, natural


Problem = ScalarProblem | ElasticityProblem

SCALAR_KEYWORDS = tuple(field.name for field in fields(ScalarProblem))
ELASTICITY_KEYWORDS = tuple(field.name for field in fields(ElasticityProblem))


def problem_from(keywords: Mapping[str, Any]) -> Problem:
    """The problem that these keywords state: elasticity if any of them belongs to it."""
    if set(keywords).isdisjoint(ELASTICITY_KEYWORDS):
        _refuse_unknown(keywords, SCALAR_KEYWORDS, "a scalar problem")
        return ScalarProblem(**keywords)

    _refuse_unknown(keywords, ELASTICITY_KEYWORDS, "elasticity")
    required = [field.name for field in fields(ElasticityProblem) if field.default is MISSING]
    missing = [name for name in required if name not in keywords]
    if missing:
        raise InputError(f"Elasticity needs a value for {' and '.join(missing)}.")
    return ElasticityProblem(**keywords)


def _refuse_unknown(keywords: Mapping[str, object], known: tuple[str, ...], what: str) -> None:
    for key in keywords:
        if key not in known:
            raise InputError(f"{key!r} is no part of {what}.{suggestion(key, known)} It takes: {', '.join(known)}.")


def _scalar_on(facets: FacetSet, data: ExpressionLike, mesh: Mesh, what: str) -> Expression:
    """`data` as one number at each point. Its messages name `what` and the facets."""
    return Expression(data, mesh, f"{what} on {facets.name}", [_SCALAR])


def _robin_condition(facets: FacetSet, data: ExpressionLike, mesh: Mesh) -> NaturalCondition:
    """The condition A∇u·n + αu = g, from a pair (α, g) or a formula "[α, g]"."""
    pair = components(data)
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise InputError(f"The Robin condition on {facets.name} must be a pair (α, g), for A∇u·n + αu = g.")
    alpha, value = pair
    return NaturalCondition(
        facets,
        value=_scalar_on(facets, value, mesh, "The Robin value"),
        alpha=_scalar_on(facets, alpha, mesh, "The Robin α"),
    )


def _supports(facets: FacetSet, data: ExpressionLike, mesh: Mesh) -> list[EssentialCondition]:
    """One condition for each component of a displacement that is not left free. [0, None] gives one, for x."""
    vector = components(data)
    free = []
    if isinstance(vector, list | tuple):
        free = [component for component, entry in enumerate(vector) if _is_free(entry)]
        vector = [0 if _is_free(entry) else entry for entry in vector]
    displacement = Expression(vector, mesh, f"The displacement on {facets.name}", [(mesh.dim,)])
    fixed = [component for component in range(mesh.dim) if component not in free]
    return [EssentialCondition(facets, component, displacement) for component in fixed]


def _is_free(entry: object) -> bool:
    return entry is None or (isinstance(entry, str) and entry in FREE_WORDS)
