"""A field with few jumps: hats carry its average, and tents add what is left, which is zero away from the jumps."""

from dataclasses import replace

import numpy as np

from fem2relu.calculus.operations import add
from fem2relu.compiler.continuous import compile_on_hats
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.tents.driver import compile_tents
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.conversion import Subdivision
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIMPLICES, simplex_nodes
from fem2relu.network.chart import Chart
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Bools
from fem2relu.support.ragged import Ragged

# The shares of a given tolerance. What is left of a field may be twice as large as the field.
_HAT_SHARE = 1 / 2
_TENT_SHARE = 1 / 4


def compile_with_few_jumps(u: CellFunction, simplices: Subdivision, options: CompileOptions) -> Network:
    """The network of `u`, in which only the cells at a jump and their neighbours have tents."""
    averaged = u.averaged()
    mean = averaged if isinstance(averaged, FEFunction) else averaged.on_simplices(simplices)
    on_hats, mesh = compile_on_hats(mean, options._replace(tol=options.tol and _HAT_SHARE * options.tol))
    rest = _rest(u, simplices, mean, on_hats, mesh)
    on_tents = compile_tents(rest, options._replace(tol=options.tol and _TENT_SHARE * options.tol, margin=0))

    net = add(on_hats, on_tents)
    assert net.index is not None
    of_hats, of_tents = net.index.charts
    assert isinstance(of_hats, Chart) and isinstance(of_tents, TentChart)
    chart = replace(of_hats, regions=Ragged.stacked([of_hats.regions, of_tents.regions]), tents=of_tents.tents)
    info = replace(
        on_hats.info,
        reason=f"{on_hats.info.reason}; the jumps take {on_tents.info.reason}",
        error_budget=_summed_budget(on_hats, on_tents),
        tol=options.tol or on_hats.info.tol,
        band=on_tents.info.band,
    )
    return Network.assemble(net.hidden, net.last, replace(net.index, charts=(chart,)), info, None)


def _rest(
    u: CellFunction, simplices: Subdivision, mean: FEFunction, on_hats: Network, mesh: ExtendedMesh
) -> CellFunction:
    """u less its mean, on the simplices where that is not zero and on a ring of their neighbours.

    A tent continues its polynomial a little beyond its sides, so the outermost must be zero. In the margin, u is the
    polynomial of the cell that each simplex lies over.
    """
    whole = mesh.whole
    own_cells = len(mesh.own.cells)
    # A cell of the user's mesh is its own host.
    all_hosts = np.append(np.arange(own_cells), mesh.hosts)
    at_jump = u.jumps[simplices.parents]
    feet_of_margin = mesh.all_feet[whole.cells[own_cells:]]
    differs = np.append(at_jump, _nodes_of(mesh, at_jump)[feet_of_margin].any(axis=1))
    cells = np.flatnonzero(_nodes_of(mesh, differs)[whole.cells].any(axis=1))

    nodes = simplex_nodes(whole.dim + 1, mean.degree) / mean.degree
    chosen = cells[differs[cells]]
    x = (nodes @ whole.points[whole.cells[chosen]]).reshape(-1, whole.dim)
    hosts = all_hosts[chosen].repeat(len(nodes))
    in_margin = chosen.repeat(len(nodes)) >= own_cells
    in_hosts = np.tile(nodes, (len(chosen), 1))
    in_hosts[in_margin] = coordinates(mesh.own.sorted.maps, mesh.own.sorted.cell_rank[hosts[in_margin]], x[in_margin])
    means = mean.evaluate(hosts, in_hosts)
    means[in_margin] = on_hats(x[in_margin])
    values = np.zeros((len(cells), len(nodes), u.components))
    differences = u.evaluate(simplices.places(hosts, in_hosts)) - means.reshape(len(x), -1)
    values[differs[cells]] = differences.reshape(len(chosen), len(nodes), -1)

    used, corners = np.unique(whole.cells[cells], return_inverse=True)
    cell_block = CellBlock(SIMPLICES[whole.dim], corners.reshape(len(cells), -1), all_hosts[cells])
    patch = CellMesh(whole.points[used], [cell_block], replace(mesh.own.origin, node_numbers=None))
    return CellFunction(patch, [values.reshape(*values.shape[:2], *u.value_shape)])


def _nodes_of(mesh: ExtendedMesh, is_chosen: Bools) -> Bools:
    """(nodes,): marks the corners of the cells that `is_chosen` marks among the first of the whole mesh."""
    marks = np.zeros(len(mesh.whole.points), bool)
    marks[mesh.whole.cells[np.flatnonzero(is_chosen)]] = True
    return marks


def _summed_budget(on_hats: Network, on_tents: Network) -> ErrorBudget:
    """The terms of both networks, with those of one name added up. They hold where those of the tents do."""
    assert on_hats.error_budget is not None and on_tents.error_budget is not None
    terms = [*on_hats.error_budget.terms, *on_tents.error_budget.terms]
    summed = []
    for name in dict.fromkeys(term.name for term in terms):
        alike = [term for term in terms if term.name == name]
        sizes = np.sum([term.sizes for term in alike], axis=0)
        summed.append(ErrorTerm.of(name, sizes, proved=alike[0].proved, holds_on=terms[-1].holds_on))
    return ErrorBudget.of(*summed)
