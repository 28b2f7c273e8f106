"""The finite-element layer. Pickles and state dicts hold the names of this file, of its class and of its attributes."""

from collections.abc import Collection, Iterator
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fem2relu.backends.pytorch.layer.constraints import FixedNodes, fixed_mask, sliding_directions
from fem2relu.backends.pytorch.layer.evaluation import sum_of_hats, sum_of_polynomials
from fem2relu.backends.pytorch.layer.moving import refuse_folds, signed_volumes
from fem2relu.backends.pytorch.layer.optimisers import keep_constrained
from fem2relu.backends.pytorch.layer.tables import LayerTables, layer_tables, without_values
from fem2relu.backends.pytorch.operations import SPARE_ROWS
from fem2relu.backends.pytorch.stored_network import OTHER_MODULE, decoded, digest_of, network_words
from fem2relu.backends.pytorch.table_module import TableModule
from fem2relu.backends.pytorch.tensors import (
    batch_shape,
    check_shape,
    finite_points,
    is_traced,
    result_type,
    to_array,
    to_tensor,
)
from fem2relu.compiler.nodal_space import NodalSpace
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.lagrange_nodes import node_places
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.geometry.reference_cells import MAX_DEGREE
from fem2relu.network.network import Network
from fem2relu.support.checks import whole_number

# Version 0.1 kept these buffers too. They follow from `network`.
_FORMER_BUFFERS = ("weight", "bias", "output_weight")


class FiniteElementLayer(TableModule):
    """Σ values · shape functions, from points (..., d) to (...) or (..., k). See docs/training.md.

    At degree 1 with nodes that stay, it is the network everywhere. Otherwise it is the piecewise polynomial that the
    network stands for, continued through the margin from the cells at the wall, and zero further out.
    """

    tables: LayerTables
    #: (nodes,) or (nodes, k): the values at the `nodal_points`.
    values: Tensor
    #: The network as `without_values` leaves it, in `network_words`.
    network: Tensor
    #: (k,): the offsets of a network of degree 1, or None if it has none.
    offsets: Tensor | None
    #: In the shape of `values`: 1 where they are fixed and else 0, and what they are fixed to. None without `fixed`.
    is_fixed: Tensor | None
    fixed_values: Tensor | None
    #: (nodes of the mesh, d, d): as from `sliding_directions`, or None if the nodes stay.
    sliding: Tensor | None

    def __init__(self, net: Network, trainable: Collection[str], fixed: FixedNodes | None) -> None:
        super().__init__()
        space = NodalSpace(net)
        values = net.nodal_values()
        self.in_features = net.num_inputs
        self.out_features = net.num_outputs
        self.scalar = values.ndim == 1
        self.names = net.names
        if "values" in trainable:
            self.values = nn.Parameter(to_tensor(values))
        else:
            self.register_buffer("values", to_tensor(values))
        self.register_buffer("network", network_words(without_values(net, space)))

        moves = "points" in trainable
        has_offsets = space.degree == 1 and not moves and net.basis is not None and net.basis.outside is not None
        mask = np.zeros(values.shape, bool) if fixed is None else fixed_mask(fixed, space.points(), values.shape)
        self.register_buffer("offsets", to_tensor(net.layers[-1].bias) if has_offsets else None)
        self.register_buffer("is_fixed", None if fixed is None else to_tensor(mask.astype(float)))
        self.register_buffer("fixed_values", None if fixed is None else to_tensor(values * mask))
        self.register_buffer("sliding", to_tensor(sliding_directions(space.space, values, mask)) if moves else None)
        if moves:
            self.points = nn.Parameter(to_tensor(space.space.mesh.points))
        self._renew_tables()

    def forward(self, x: Tensor, values: Tensor | None = None) -> Tensor:
        """The field at the points x, in their type, and NaN where a point is not finite.

        `values`, (*batch, *self.values.shape), replace the layer's own, except for those that are fixed. The result is
        then (*batch, *points' shape) or (*batch, *points' shape, k).
        """
        for name, expected in self._shapes.items():
            check_shape(getattr(self, name), expected, name)
        shape = batch_shape(x, self.in_features)
        # Left as it is, such a point would spoil the gradients of all parameters.
        places, is_finite = finite_points(x.reshape(prod(shape), self.in_features).double())

        nodal = self._with_fixed(self.values if values is None else self._checked_batch(values))
        batch = nodal.shape[: nodal.ndim - len(self._shapes["values"])]
        fields = prod(batch)
        nodes = self._shapes["values"][0]
        components = self.out_features
        table = nodal.reshape(fields, nodes, components).transpose(0, 1).reshape(nodes, fields * components)
        if is_traced():
            results = self._evaluate(table, nn.functional.pad(places, (0, 0, SPARE_ROWS, 0)))[SPARE_ROWS:]
        else:
            results = self._evaluate(table.contiguous(), places)
        results = results.where(is_finite[:, None], torch.nan).to(result_type(x))
        by_field = results.reshape(prod(shape), fields, components).transpose(0, 1)
        return by_field.reshape((*batch, *shape) if self.scalar else (*batch, *shape, components))

    def contains(self, x: Tensor) -> Tensor:
        """(...) bool: whether each point lies in the mesh, as `net.contains` with the precision of the type of x."""
        return self.tables.meshes.contains(x, fixed_shapes=self.fixed_shapes)

    def volumes(self) -> Tensor:
        """(cells,): the volume of each cell where its nodes are now. That of a folded cell is not positive."""
        return signed_volumes(self.tables.cells, self._mesh_points())[self.tables.cell_rank]

    def quadrature(self, order: int | None = None) -> tuple[Tensor, Tensor]:
        """Points (cells, q, d) and weights (cells, q) that follow the nodes, with their gradients.

        They integrate polynomials of degree `order` exactly in each cell. The default is twice the layer's degree.
        """
        order = 2 * self.degree if order is None else whole_number(order, "order", 0, 4 * MAX_DEGREE)
        barycentric, weights = (
            self.values.new_tensor(part, dtype=torch.float64) for part in _rule(self.in_features, order)
        )
        corners = self._mesh_points()[self.tables.cells.corners[self.tables.cell_rank]]
        return barycentric @ corners, self.volumes()[:, None] * weights

    def nodal_points(self) -> Tensor:
        """(nodes, d): where each row of `values` holds now. The nodes of the mesh come first."""
        return to_tensor(node_places(self._space().space, to_array(self._mesh_points()))).to(self.values.device)

    def to_function(self, mesh: Mesh | None = None) -> FEFunction:
        """The function of the present values and nodes. Pass the mesh that was compiled to keep its named parts."""
        space = self._space()
        compiled_on = space.space.mesh
        if mesh is not None and not (
            isinstance(mesh, Mesh)
            and np.array_equal(mesh.points, compiled_on.points)
            and np.array_equal(mesh.cells, compiled_on.cells)
        ):
            raise InputError("This is not the mesh that the network was compiled on. Leave it out.")
        if self.sliding is not None:
            refuse_folds(self.tables.cells, self._mesh_points())
            named = mesh or compiled_on
            points = to_array(self._mesh_points())
            mesh = Mesh(points, named.cells, boundaries=named.boundaries, regions=named.regions, origin=named.origin)
        return space.function(to_array(self._with_fixed(self.values)), self.names, mesh)

    def to_network(self) -> Network:
        """The network of the present values and nodes, compiled with the options of the first one."""
        if self.sliding is None:
            return self._stored().with_values(to_array(self._with_fixed(self.values)), self.names)
        return self._space().compiled(self.to_function())

    def constrained_parameters(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter that has constraints, and what the layer takes it to be."""
        if self.is_fixed is not None:
            yield self.values, self._with_fixed(self.values)
        if self.sliding is not None:
            yield self.points, self._mesh_points()

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, degree={self.degree}"

    def _evaluate(self, table: Tensor, x: Tensor) -> Tensor:
        """(n, columns): the fields of a table of values at finite points (n, d). See `evaluation`."""
        ops = self._operations(x)
        if self.tables.hosts is None:
            offsets = None if self.offsets is None else self.offsets.repeat(table.shape[1] // self.out_features)
            return sum_of_hats(ops, self.tables, x, table, offsets)
        return sum_of_polynomials(ops, self.tables, x, table, None if self.sliding is None else self._mesh_points())

    def _with_fixed(self, values: Tensor) -> Tensor:
        if self.is_fixed is None or self.fixed_values is None:
            return values.double()
        return self.fixed_values.where(self.is_fixed > 0.5, values.double())

    def _mesh_points(self) -> Tensor:
        """(nodes of the mesh, d): `points`, with each node moved only as far as it may."""
        first = self.tables.points
        if self.sliding is None:
            return first
        return first + (self.sliding * (self.points - first)[:, None]).sum(dim=2)

    def _checked_batch(self, values: Tensor) -> Tensor:
        shape = self._shapes["values"]
        if not isinstance(values, Tensor) or values.is_complex():
            raise InputError("`values` must be a tensor of real numbers. Convert them with torch.as_tensor.")
        if values.shape[-len(shape) :] != shape:
            wanted = ", ".join(map(str, shape))
            raise InputError(f"`values` has shape {tuple(values.shape)}, and the layer needs (..., {wanted}).")
        return values

    def _stored(self) -> Network:
        return decoded(self.network).net

    def _space(self) -> NodalSpace:
        return NodalSpace(self._stored())

    def _derive_tables(self) -> LayerTables:
        space = self._space()
        self.degree = space.degree
        tensors = [*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)]
        self._shapes = {name: tuple(tensor.shape) for name, tensor in tensors}
        self._digest = digest_of(self.network)
        return layer_tables(self._stored(), space, self.sliding is not None)

    def _place_tables(self) -> None:
        """Every layer comes through here, be it new, copied or unpickled."""
        super()._place_tables()
        if self.is_fixed is not None or self.sliding is not None:
            keep_constrained(self)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        """Take on the state's network first, since that of another field on the mesh may have other sizes."""
        for name in _FORMER_BUFFERS:
            state_dict.pop(prefix + name, None)
        words = state_dict.get(prefix + "network")
        is_new = words is not None and digest_of(words) != self._digest
        if words is not None and is_new:
            stored = _up_to_date(decoded(words).net)
            if prefix + "values" not in state_dict or not self._suits(NodalSpace(stored)):
                raise InputError(OTHER_MODULE)
            state_dict[prefix + "network"] = network_words(stored)
            self.network = state_dict[prefix + "network"].to(self.network.device)
            has_offsets = prefix + "offsets" in state_dict and self.sliding is None
            self.offsets = self.network.new_zeros(self.out_features) if has_offsets else None
        super()._load_from_state_dict(state_dict, prefix, *others)
        if is_new:
            self._renew_tables()

    def _suits(self, other: NodalSpace) -> bool:
        """Whether the layer's values and points could be those of the other space."""
        own = self.degree, self._shapes["values"][0], self.tables.points.shape
        return own == (other.degree, other.space.size, other.space.mesh.points.shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Bring a pickle of version 0.1 up to date, as its state dict would be."""
        network = state["_buffers"]["network"]
        is_old = network.dtype == torch.uint8
        if is_old:
            words = network_words(_up_to_date(decoded(network).net)).to(network.device)
            state["_buffers"] = {"network": words} | dict.fromkeys(["offsets", "is_fixed", "fixed_values", "sliding"])
        super().__setstate__(state)
        if is_old:
            self.double()


def _up_to_date(stored: Network) -> Network:
    """A layer's stored network. Version 0.1 had each hat as an output, recorded no recipe, and knew only degree 1."""
    if stored.info.recipe is not None or stored.basis is None:
        return stored
    stored = stored.with_info(degree=1)
    return without_values(stored, NodalSpace(stored))


@torch.compiler.assume_constant_result
def _rule(dim: int, order: int) -> tuple[list[list[float]], list[float]]:
    """A rule of quadrature as lists, which are constants to a compiled program."""
    barycentric, weights = rule(dim, order)
    return barycentric.tolist(), weights.tolist()
