"""Which facets each boundary condition holds on."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.topology import facet_hosts
from fem2relu.pde.equation import Fixed, Loaded, Part
from fem2relu.support.arrays import Ints


def assign(mesh: Mesh, **conditions: Any) -> dict[str, list[tuple[Part, Any]]]:
    """For each kind of condition, its parts and their data.

    A mapping names its parts, singly or in tuples. A plain value holds on all of the boundary that nothing names.
    """
    assigned: dict[str, list[tuple[Part, Any]]] = {kind: [] for kind in conditions}
    for kind, given in conditions.items():
        for keys, data in given.items() if isinstance(given, Mapping) else ():
            for key in keys if isinstance(keys, tuple) else (keys,):
                assigned[kind].append((_part(mesh, repr(key), mesh.boundary(key)), data))
    plain = [kind for kind, given in conditions.items() if given is not None and not isinstance(given, Mapping)]
    if len(plain) > 1:
        raise InputError(f"{' and '.join(plain)} each claim the whole boundary. Name the parts that they hold on.")
    for kind in plain:
        whole = _part(mesh, "the boundary", mesh.boundary_facets)
        named = [_keys(mesh, part) for parts in assigned.values() for part, _ in parts]
        rest = ~np.isin(_keys(mesh, whole), np.concatenate([[-1], *named]))
        if not rest.any():
            raise InputError(f"The other conditions leave no boundary for {kind}. Name the part that it holds on.")
        assigned[kind].append((Part(whole.name, whole.cells[rest], whole.opposite[rest]), conditions[kind]))
    return assigned


def refuse_overlap(mesh: Mesh, fixed: Sequence[Fixed], loaded: Sequence[Loaded], components: int) -> None:
    """A load on a facet where u is given would be dropped without a trace."""
    for load in loaded:
        keys = _keys(mesh, load.part)
        held = np.zeros((components, len(keys)), bool)
        for support in fixed:
            held[support.component] |= np.isin(keys, _keys(mesh, support.part))
            if held.all(axis=0).any():
                raise InputError(
                    f"u is given on {support.part.name} and a flux or load on {load.part.name}, which share facets. "
                    "Keep one condition on each facet."
                )


def part_nodes(mesh: Mesh, part: Part) -> Ints:
    """(facets, d): the nodes of each facet."""
    others = np.arange(mesh.dim + 1) != part.opposite[:, None]
    return np.sort(mesh.cells[part.cells], axis=1)[others].reshape(-1, mesh.dim)


def _part(mesh: Mesh, name: str, facets: Ints) -> Part:
    cells, opposite = facet_hosts(mesh.cells, facets, len(mesh.points))
    if not len(cells) or cells.min() < 0:
        raise InputError(f"The boundary {name} is empty, or has facets that are not sides of the mesh's cells.")
    return Part(name, *np.divmod(np.unique(_keys(mesh, Part(name, cells, opposite))), mesh.dim + 1))


def _keys(mesh: Mesh, part: Part) -> Ints:
    return part.cells * (mesh.dim + 1) + part.opposite
