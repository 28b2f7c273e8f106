"""The plan: all choices that hold for the whole mesh, made before any layer is built."""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

from fem2relu.compiler.constructions import CONSTRUCTIONS, Construction
from fem2relu.compiler.hats.assemble import Assessment, Hats
from fem2relu.compiler.input_origin import InputOrigin, choose_origin
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.sorted_mesh import SortedMesh


class HatBuilder(Protocol):
    """What the module of a construction defines."""

    def assess(self, mesh: Mesh, goal: float, *, explain: bool) -> Assessment:
        """Whether the construction suits the mesh, if a hat's rounding should stay below `goal`.

        With `explain`, the reason for a no must also say where, which may take longer.
        """

    def build(self, mesh: SortedMesh, origin: InputOrigin, assessment: Assessment) -> Hats:
        """The hats of a mesh that it suits."""


class Plan(NamedTuple):
    construction: Construction
    assessment: Assessment
    origin: InputOrigin


def make_plan(mesh: Mesh, name: str, goal: float, degree: int) -> Plan:
    """The plan for the construction `name`, or with "auto" for the first that suits. See `HatBuilder` for `goal`."""
    construction, assessment = (
        _first_suitable(mesh, goal, degree) if name == "auto" else _asked(mesh, name, goal, degree)
    )
    return Plan(construction, assessment, choose_origin(mesh.sorted, goal))


def build_hats(mesh: Mesh, plan: Plan) -> Hats:
    """The hidden layers that compute the hats, with their index."""
    return _builder(plan.construction).build(mesh.sorted, plan.origin, plan.assessment)


def _builder(construction: Construction) -> HatBuilder:
    return cast(HatBuilder, import_module(construction.module))


def _candidates(dim: int, degree: int) -> list[Construction]:
    """The constructions that work in this dimension and at this degree."""
    in_dimension = [construction for construction in CONSTRUCTIONS.values() if dim <= construction.max_dim]
    return [construction for construction in in_dimension if degree == 1 or construction.one_neuron_a_hat]


def _first_suitable(mesh: Mesh, goal: float, degree: int) -> tuple[Construction, Assessment]:
    """A construction that gives no reason of its own is taken for the reason that the one before it failed."""
    candidates = _candidates(mesh.dim, degree)
    reason = ""
    for construction in candidates:
        assessment = _builder(construction).assess(mesh, goal, explain=construction == candidates[-1])
        reason = assessment.reason or reason
        if assessment.suits:
            return construction, assessment._replace(reason=reason)
    raise mesh.origin.error(f"{reason}. Beyond 3D there is no other construction.")


def _asked(mesh: Mesh, name: str, goal: float, degree: int) -> tuple[Construction, Assessment]:
    construction = CONSTRUCTIONS[name]
    if construction not in _candidates(mesh.dim, degree):
        raise mesh.origin.error(
            f'construction "{name}" is for {construction.summary}, and this is degree {degree} in {mesh.dim}D. '
            'Use construction "auto".'
        )
    assessment = _builder(construction).assess(mesh, goal, explain=True)
    if not assessment.suits:
        advice = 'Use construction "auto".' if mesh.dim <= 3 else "Beyond 3D there is no other construction."
        raise mesh.origin.error(f"{assessment.reason}. {advice}")
    return construction, assessment._replace(reason=assessment.reason or f"{name}s were asked for")
