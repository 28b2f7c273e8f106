"""Fields that are given cell by cell: on hats wherever those can hold them, and else on tents."""

import numpy as np

from fem2relu.compiler.continuous import compile_on_hats
from fem2relu.compiler.jumps import compile_with_few_jumps
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.splitting_error import with_estimated_term
from fem2relu.compiler.tents.driver import compile_tents
from fem2relu.fem.conversion import reference_slopes, subdivision
from fem2relu.fem.function import CellFunction
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats

# If more than this share of the cells touch a jump, tents on all of them are smaller than hats with tents on top.
_FEW_JUMPS = 1 / 5
# Taking nearly affine cells for affine may use up this share of a given tolerance.
_UNEVEN_SHARE = 1 / 8


def compile_cells(u: CellFunction, options: CompileOptions) -> Network:
    """The network of `u`. Hats need affine cells that conform, and they leave any jumps to tents."""
    if _wants_hats(u, options) and (net := _on_hats(u, options)) is not None:
        return net
    _refuse_what_tents_lack(u, options)
    return compile_tents(u, options)


def _on_hats(u: CellFunction, options: CompileOptions) -> Network | None:
    """The network on the simplices of the cells. None if those cannot hold `u` to the tolerance."""
    simplices = subdivision(u)
    if simplices is None:
        return None
    uneven = _error_of_uneven_cells(u)
    if options.tol is not None and uneven.any():
        sizes = abs(np.array(u.rough_range())).max(axis=0)
        if (uneven > _UNEVEN_SHARE * options.tol * sizes).any():
            return None
        options = options._replace(tol=(1 - _UNEVEN_SHARE) * options.tol)
    if u.jumps.any():
        net = compile_with_few_jumps(u, simplices, options)
    else:
        net, _ = compile_on_hats(u.on_simplices(simplices), options)
    return with_estimated_term(net, "cell shapes", uneven) if uneven.any() and options.norm == "max" else net


def _wants_hats(u: CellFunction, options: CompileOptions) -> bool:
    """Whether to try hats. Only they bound gradients, but on hexahedra and wedges tents are a third of their size."""
    if options.norm == "h1" or options.construction != "auto":
        return options.allows_hats and not (options.norm == "h1" and u.jumps.any())
    has_prisms = any(element.shape in ("hexahedron", "wedge") for element in u.elements)
    return not has_prisms and u.jumps.mean() <= _FEW_JUMPS


def _error_of_uneven_cells(u: CellFunction) -> Floats:
    """(k,): what it changes to take cells for affine that are so only to the precision of their coordinates."""
    distances = u.mapped.unevenness
    largest = np.zeros(u.components)
    for element, values, rows in zip(u.elements, u.cell_values, u.mapped.block_rows, strict=True):
        if distances[rows].any():
            # The simplices go through the corners, which may be off their places as far as any other point.
            changes = 4 * distances[rows, None] * reference_slopes(element, values)
            largest = np.maximum(largest, changes.max(axis=0))
    return largest


def _refuse_what_tents_lack(u: CellFunction, options: CompileOptions) -> None:
    needs = "a continuous field on affine cells that conform, in a space of their own dimension"
    if options.norm == "h1":
        way_out = "u.averaged() or --average" if u.jumps.any() else "split=True or --split"
        raise u.mesh.origin.error(f'the norm "h1" needs hats, and so {needs}. Use the norm "max", or {way_out}.')
    if options.allows_hats and options.construction != "auto":
        raise u.mesh.origin.error(f'construction "{options.construction}" needs {needs}. Use construction "auto".')
