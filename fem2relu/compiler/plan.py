"""The plan: all choices that hold for the whole mesh, made before any layer is built."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, Protocol, cast

import numpy as np

from fem2relu.compiler.constructions import HAT_CONSTRUCTIONS, Construction
from fem2relu.compiler.hats.assemble import Assessment, Hats
from fem2relu.compiler.input_origin import InputOrigins, choose_origins, with_local_origins
from fem2relu.compiler.margin.extended_mesh import MAX_DIM, ExtendedMesh
from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.support.arrays import Ints


class HatBuilder(Protocol):
    """What the module of a construction defines."""

    def assess(self, mesh: ExtendedMesh, goal: float, *, explain: bool) -> Assessment:
        """Whether the construction suits the mesh, if a hat's rounding should stay below `goal`.

        With `explain`, the reason for a no must also say where, which may take longer.
        """

    def build(self, mesh: ExtendedMesh, origins: InputOrigins, assessment: Assessment) -> Hats:
        """The hats of all nodes of `mesh.whole`, for a mesh that it suits."""


class HatRequest(NamedTuple):
    """What the user asks of the hats."""

    #: A name of the table, or "auto".
    construction: str
    #: The width of the margin, or None for one that suits the mesh.
    margin: float | None
    #: The degree of the function that will be put on the hats.
    degree: int
    #: The rounding error that a hat may have.
    goal: float


@dataclass(frozen=True, eq=False)
class Plan:
    request: HatRequest
    mesh: ExtendedMesh
    construction: Construction
    assessment: Assessment
    #: The user's numbers of the nodes that are origins of x for their own planes, and of those that have no margin.
    local_origins: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    bare_nodes: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def origins(self) -> InputOrigins:
        """Where the planes measure x from."""
        whole = self.mesh.whole.sorted
        origins = choose_origins(whole, self.request.goal)
        return with_local_origins(whole, origins, self.mesh.standing_on(self.local_origins))


def make_plan(mesh: Mesh, request: HatRequest) -> Plan:
    """The plan with the construction that is asked for, or under "auto" with the first of the table that suits."""
    extended = mesh_with_margin(mesh, request, np.empty(0, np.int64))
    if request.construction == "auto":
        return Plan(request, extended, *_first_suitable(extended, request))
    return Plan(request, extended, *_asked(extended, request))


def build_hats(plan: Plan) -> Hats:
    """The hidden layers that compute the hats, with their index."""
    return _builder(plan.construction).build(plan.mesh, plan.origins(), plan.assessment)


def mesh_with_margin(mesh: Mesh, request: HatRequest, bare_nodes: Ints) -> ExtendedMesh:
    """A margin takes fans. So there is none beyond 3D, and by default none where min trees were asked for."""
    if request.margin and mesh.dim > MAX_DIM:
        raise InputError(f"A margin needs a mesh in 1D to {MAX_DIM}D, and this is {mesh.dim}D. Leave out margin.")
    pure_min_trees = request.construction == "min-tree" and mesh.dim > 1
    if request.margin == 0 or (request.margin is None and (pure_min_trees or mesh.dim > MAX_DIM)):
        return ExtendedMesh.bare(mesh)
    return ExtendedMesh.around(mesh, request.margin, request.degree, bare_nodes)


def _builder(construction: Construction) -> HatBuilder:
    return cast(HatBuilder, import_module(construction.hat_module))


def _candidates(dim: int, degree: int) -> list[Construction]:
    """The constructions that work in this dimension and at this degree."""
    in_dimension = [construction for construction in HAT_CONSTRUCTIONS.values() if dim <= construction.max_dim]
    return [construction for construction in in_dimension if degree == 1 or construction.one_neuron_per_hat]


def _first_suitable(mesh: ExtendedMesh, request: HatRequest) -> tuple[Construction, Assessment]:
    """The first construction of the table that suits the mesh and the degree, and its assessment of the mesh.

    The assessment's reason becomes `net.info.reason`. Fans suit any mesh and give none, so they take over the reason
    why the construction before them did not suit, such as "the mesh is not locally convex".
    """
    candidates = _candidates(mesh.own.dim, request.degree)
    reason = ""
    for construction in candidates:
        assessment = _builder(construction).assess(mesh, request.goal, explain=construction == candidates[-1])
        reason = assessment.reason or reason
        if assessment.suits:
            return construction, assessment._replace(reason=reason)
    raise mesh.own.origin.error(f"{reason}. Beyond 4D there is no other construction.")


def _asked(mesh: ExtendedMesh, request: HatRequest) -> tuple[Construction, Assessment]:
    name = request.construction
    construction = HAT_CONSTRUCTIONS[name]
    dim = mesh.own.dim
    if construction not in _candidates(dim, request.degree):
        raise mesh.own.origin.error(
            f'construction "{name}" is for {construction.summary}, and this is degree {request.degree} in {dim}D. '
            'Use construction "auto".'
        )
    assessment = _builder(construction).assess(mesh, request.goal, explain=True)
    if not assessment.suits:
        advice = 'Use construction "auto".' if dim <= 4 else "Beyond 4D there is no other construction."
        raise mesh.own.origin.error(f"{assessment.reason}. {advice}")
    return construction, assessment._replace(reason=assessment.reason or f"{name}s were asked for")
