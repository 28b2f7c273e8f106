"""Which construction suits a mesh, and why."""

from typing import Literal, NamedTuple

from fem2relu.errors import InputError, MeshError
from fem2relu.fem.convexity import patch_defects
from fem2relu.fem.mesh import Mesh

Construction = Literal["auto", "min-tree", "fan"]

_NAMED_NODES = 5


class Plan(NamedTuple):
    construction: Literal["min-tree", "fan"]
    reason: str
    #: The error of a hat that comes from patches that are convex only to rounding.
    defect: float = 0.0


def make_plan(mesh: Mesh, construction: Construction) -> Plan:
    if construction not in ("auto", "min-tree", "fan"):
        raise InputError(f'There is no construction {construction!r}. Choose "auto", "min-tree" or "fan".')
    if construction == "fan":
        if mesh.dim > 3:
            raise MeshError(f'Fans work in 1D to 3D, and this mesh is {mesh.dim}D. Use construction "min-tree".')
        return Plan("fan", "fans were asked for")
    defects, passed = patch_defects(mesh.sorted, stop_early=True)
    if not defects.any():
        return Plan("min-tree", "the mesh is locally convex", passed)
    if construction == "auto" and mesh.dim <= 3:
        return Plan("fan", "the mesh is not locally convex")
    raise _not_convex(mesh)


def _not_convex(mesh: Mesh) -> MeshError:
    nodes = mesh.convexity().nonconvex_nodes
    named = ", ".join(mesh.origin.node(node, mesh.points) for node in nodes[:_NAMED_NODES])
    more = f" and {len(nodes) - _NAMED_NODES:,} more" if len(nodes) > _NAMED_NODES else ""
    advice = 'Use construction "auto" or "fan".' if mesh.dim <= 3 else "Beyond 3D there is no other construction."
    return mesh.origin.error(
        f"min trees need a locally convex mesh, but the patch is not convex at {named}{more}. {advice}"
    )
