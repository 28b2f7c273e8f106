"""From a finite-element function to its network: choose the form of the field that suits it, and compile that."""

from typing import Literal

from numpy.typing import DTypeLike

from fem2relu.compiler.cell_fields import compile_cells
from fem2relu.compiler.compression import compressed
from fem2relu.compiler.continuous import compile_on_hats
from fem2relu.compiler.mlp.driver import compile_mlp
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.splitting_error import with_splitting_error
from fem2relu.errors import InputError
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.network.network import Network
from fem2relu.support.text import stage


def compile(
    u: FEFunction | CellFunction,
    *,
    construction: str = "auto",
    tol: float | None = None,
    norm: Literal["max", "h1"] = "max",
    activation: Literal["relu", "relu2"] = "relu",
    margin: float | None = None,
    dtype: DTypeLike = "float64",
    max_layers: int | None = None,
    compress: bool = False,
    max_weights: int | None = None,
) -> Network:
    """A network that equals `u` on its mesh at degree 1, and is within `tol` times the size of `u` in `norm` above.

    With `activation="relu2"` it has ρ² neurons too, and equals `u` at any degree. Without a `tol` it aims at 1e-8, and
    refuses if rounding alone passes 1e-6. In cells that are not affine it aims at 1e-4 of the field's range. A jump
    becomes a ramp over 1e-6 of a cell. Around the mesh the field goes on for a `margin`: a width, 0 for none, or by
    default enough for the true curved wall and for float32 points. Further out the network is zero.

    `construction="mlp"` gives a dense network whose parameters grow linearly with the mesh. It can be built for
    `dtype="float32"`, and with `max_layers` it spends parameters to save depth.

    With `compress=True` the network is the smallest that is found within `tol`, on a coarser mesh. `max_weights` asks
    for the least error at that size instead. For an MLP both count parameters.
    """
    if not isinstance(u, FEFunction | CellFunction):
        raise InputError(
            f"compile takes an FEFunction, not {type(u).__name__}. Make one with FEFunction(mesh, values)."
        )
    options = CompileOptions.checked(
        construction, tol, norm, activation, margin, dtype, max_layers, compress, max_weights
    )
    return compile_with(u, options)


def compile_with(u: FEFunction | CellFunction, options: CompileOptions) -> Network:
    """`compile`, with options that are checked already."""
    net = compressed(u, options, _on_own_mesh) if options.compress else _on_own_mesh(u, options)
    if u.split_from is not None:
        net = with_splitting_error(net, u.split_from)
    notes = (*u.mesh.notes, *u.notes, *net.info.notes)
    return net.with_info(names=u.names, axes=u.mesh.origin.axes, notes=notes)


def _on_own_mesh(u: FEFunction | CellFunction, options: CompileOptions) -> Network:
    stage("compiling")
    if options.construction == "mlp":
        net = compile_mlp(u, options)
    elif isinstance(u, FEFunction) and options.allows_hats and not u.mesh.has_cracks:
        net, _ = compile_on_hats(u, options)
    else:
        net = compile_cells(u if isinstance(u, CellFunction) else u.by_cells(), options)
    return net.with_info(degree=u.degree)
