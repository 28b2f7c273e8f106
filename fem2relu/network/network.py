"""A feed-forward network with sparse layers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, LimitError
from fem2relu.network.basis import NodalBasis
from fem2relu.network.chart import Chart
from fem2relu.network.dense_claims import false_claim
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.evaluation.dense import DENSE_ACTIVATIONS, DenseEvaluator, count_parameters
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.evaluation.pieces import has_pieces
from fem2relu.network.evaluation.piecewise import PiecewiseEvaluator
from fem2relu.network.evaluation.plain import plain_pass
from fem2relu.network.index import AnyChart, Index
from fem2relu.network.info import Info, checked_changes
from fem2relu.network.layers import Layer, MatrixLike, PackedLayers, checked_layer, checked_layers
from fem2relu.network.nodal import NodalLayers, checked_values, nodal_degree, nodal_layers, nodal_space
from fem2relu.network.operators import Operators, OutputKey, chosen_outputs
from fem2relu.network.rounding import Tolerances
from fem2relu.network.torch_modules import is_torch_module, read_module
from fem2relu.support.arrays import Bools, Floats, frozen
from fem2relu.support.checks import as_points, component_names, precision_of
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import kernel
from fem2relu.support.text import axis_names, html_table, text_table

if TYPE_CHECKING:
    from torch import nn

#: The most values that one call returns. They take 16 GiB.
MAX_RESULT = 2**31
# `repr` leaves out the middle layers of a deeper network, so that it fits a screen.
_SHOWN_LAYERS = 16


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Network(Operators):
    """Layers (A, b), with ρ after all but the last. A layer given as (A, b, activation) names another activation.

    A torch `Sequential` of `Linear` and `ReLU` serves as the layers too, and gives a network that is `info.dense`.
    The network copies its layers and never changes. `index` lists the neurons that matter in each region, and is
    taken on trust: `forward` does without it.

    `a + b`, `2 * a`, `a * b`, `a ** 2`, `abs(a)` and `net["T"]` are networks too, with error bounds.
    """

    #: All layers but the last. Networks of several fields on one mesh share them.
    hidden: PackedLayers
    #: The output layer.
    last: PackedLayers
    #: Which hidden neurons are live where, or None if all are, everywhere.
    index: Index | None
    info: Info
    #: How to read the hats from the last hidden layer. Only a network compiled at degree 1 has it.
    basis: NodalBasis | None

    def __init__(
        self,
        layers: "Iterable[Sequence[Any]] | nn.Module",
        *,
        index: Index | None = None,
        info: Info | None = None,
        basis: NodalBasis | None = None,
    ) -> None:
        if not isinstance(info, Info | None):
            raise InputError(f"info must be an Info, not {type(info).__name__}. Leave it out, or pass net.info.")
        if is_torch_module(layers):
            checked, own_index, own_info = read_module(layers)
            index = index or own_index
            info = info or own_info
        else:
            checked = checked_layers(layers)
        hidden = PackedLayers.of(checked[0].weight.shape[1], checked[:-1])
        last = PackedLayers.of(checked[-1].weight.shape[1], checked[-1:])
        # A frozen dataclass refuses plain assignment, even here.
        vars(self).update(hidden=hidden, last=last, index=index, info=info or Info(), basis=basis)
        self._check_claims()

    @classmethod
    def assemble(
        cls, hidden: PackedLayers, last: PackedLayers, index: Index | None, info: Info, basis: NodalBasis | None
    ) -> "Network":
        """A network that shares these parts, with no copy and no check."""
        net = cls.__new__(cls)
        vars(net).update(hidden=hidden, last=last, index=index, info=info, basis=basis)
        return net

    @property
    def layers(self) -> tuple[Layer, ...]:
        """A read-only view of each layer, with the output layer last."""
        return self.hidden.layers + self.last.layers

    @property
    def charts(self) -> tuple[AnyChart, ...]:
        """The meshes of the index, with their index regions. A network that has no index has none."""
        return self.index.charts if self.index else ()

    @property
    def num_inputs(self) -> int:
        """d, the coordinates of a point."""
        return self.hidden.inputs

    @property
    def num_outputs(self) -> int:
        """k, the values at a point."""
        return self.last.num_neurons

    @property
    def num_layers(self) -> int:
        """L, with the output layer."""
        return len(self.hidden.activations) + 1

    @property
    def num_neurons(self) -> int:
        """N, with the inputs and the outputs."""
        return self.num_inputs + self.hidden.num_neurons + self.num_outputs

    @property
    def num_weights(self) -> int:
        """M: the non-zero entries of all A and b."""
        return self.hidden.num_weights + self.last.num_weights

    @property
    def num_parameters(self) -> int:
        """The entries of all A and b, zeros too: the size of the network as `Linear` layers."""
        return count_parameters([*self.hidden.widths, self.num_outputs])

    @property
    def error_bound(self) -> float | None:
        """How far the network may be from the function that it was compiled from, in `info.norm`."""
        return self.info.error_bound

    @property
    def error_budget(self) -> ErrorBudget | None:
        """The terms that `error_bound` is the sum of, for each output."""
        return self.info.error_budget

    @property
    def gradient_bound(self) -> float | None:
        """A bound on the error of each partial derivative, where one is known."""
        return self.info.gradient_bound

    @property
    def names(self) -> tuple[str, ...] | None:
        """The name of each output, or None."""
        return self.info.names

    @property
    def input_names(self) -> tuple[str, ...]:
        """The name of each input: the coordinates, and then any parameters."""
        axes = self.info.axes if len(self.info.axes) == self.num_inputs else ""
        return self.info.input_names or axis_names(self.num_inputs, axes)

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """Those of the `input_names` of a surrogate that follow x, y and z."""
        return tuple(dropwhile({"x", "y", "z"}.__contains__, self.info.input_names or ()))

    @cached_property
    def pieces(self) -> Floats | None:
        """(cells, d + k · (d + 1)): the affine function in each cell of the mesh and then of its margin, or None.

        A row has a point a, and then for each output its value at a and its slopes. It is derived from the weights.
        Only a network compiled on hats at degree 1 has pieces, and not if they would take more memory than its layers.
        """
        # Building any other evaluator, only to learn that it has no pieces, would take a pass over all weights.
        if not self._has_pieces or not isinstance(self._evaluator, PiecewiseEvaluator):
            return None
        table = self._evaluator.pieces.complete()
        return None if np.isnan(table[:, 0]).any() else frozen(table.view())

    def forward(self, x: ArrayLike) -> Floats:
        """The plain pass through every neuron: (n,) or (n, k). A point that is not finite gives NaN."""
        points = self._checked_points(x)
        return self._finished(plain_pass(self.hidden, self.last, points), points)

    def __call__(self, x: ArrayLike) -> Floats:
        """The values of `forward`, from the `pieces` or the live neurons, or by matrix products if `info.dense`."""
        if self.index is None and not self.info.dense:
            return self.forward(x)
        points = self._checked_points(x)
        return self._finished(self._evaluator.values(points), points)

    def gradient(self, x: ArrayLike) -> Floats:
        """The derivatives: (n, d) or (n, k, d). At a node or on a face, those in one adjacent cell."""
        points = self._checked_points(x)
        return self._finished(self._evaluator.gradients(points), points)

    def contains(self, x: ArrayLike) -> Bools:
        """(n,): whether each point lies in the mesh, or in every mesh of a combination. NaN lies in none.

        A point in the margin counts too if it is off the mesh only by its own precision or by that of the mesh's file.
        """
        points = as_points(x, self.num_inputs)
        return self._in_all_charts(points, lambda chart: chart.contains(points, precision_of(x)))

    def covers(self, x: ArrayLike) -> Bools:
        """(n,): whether each point lies in the mesh or its margin, where the network gives the field."""
        points = as_points(x, self.num_inputs)
        return self._in_all_charts(points, lambda chart: chart.covers(points))

    def with_values(self, values: ArrayLike, names: Sequence[str] | None = None) -> "Network":
        """The network of other values, (nodes,) or (nodes, k), at the `nodal_points`.

        At degree 1 it shares the hidden layers, unless it needs one more for an offset in the values. Above that the
        layers depend on the values, so it is compiled again with the same options.
        """
        if nodal_degree(self.info) > 1:
            space = nodal_space(self)
            return space.compiled(space.function(values, names))
        index, basis = self._index_and_basis()
        nodal = checked_values(values, basis.mesh_nodes)
        tolerances = Tolerances(aim=self.info.tol, given=self.info.tol)
        layers = nodal_layers(self.hidden, index, basis, nodal.reshape(len(nodal), -1), tolerances)
        names = component_names(names, layers.last.num_neurons)
        layers.check.refuse_past_limit("Compile these values, so that the hidden layers suit them.")
        info = replace(self.info, scalar=nodal.ndim == 1, names=names, notes=(), problem=None, source=None)
        return nodal_network(layers, replace(info, derived=False, ranges=None, gradient_bound=None))

    def nodal_points(self) -> Floats:
        """(nodes, d): the nodes of the mesh in their order, and then the further Lagrange nodes of a higher degree."""
        return np.asarray(nodal_space(self).points())

    def nodal_values(self) -> Floats:
        """(nodes,) or (nodes, k): the values at the `nodal_points`."""
        if nodal_degree(self.info) > 1:
            return np.asarray(nodal_space(self).values())
        index, basis = self._index_and_basis()
        if basis.matrix.nnz != basis.matrix.shape[0]:
            return self(index.hat_chart.mesh.given_arrays()[0])
        # Where each hat is one neuron, they are the weights of the last layer, with no rounding.
        weight, offsets, _ = self.layers[-1]
        values = (basis.matrix[: basis.mesh_nodes] @ weight.T).toarray() + offsets
        return values[:, 0] if self.num_outputs == 1 and self.info.scalar else values

    def with_output(self, weight: MatrixLike, bias: ArrayLike = 0.0, **changes: Any) -> "Network":
        """The network with the last layer (weight, bias), and with `changes` to `info`. It shares the hidden layers.

        The ranges of the old outputs are dropped, and so are their names if there is another number of them. Whether
        the error bound still holds is for the caller to say.
        """
        changes.setdefault("ranges", None)
        last = _output_layer(self.last.inputs, weight, bias)
        if last.num_neurons != self.num_outputs:
            changes.setdefault("names", None)
        if not last.fits(self.info.dtype):
            changes.setdefault("dtype", "float64")
        return self._with_last(last, **changes)

    def output(self, column: int) -> "Network":
        """The scalar network of one output. It shares the hidden layers."""
        return self[column]

    def __getitem__(self, key: OutputKey) -> "Network":
        """The network of some outputs, with their bounds. It shares the hidden layers.

        One name or number gives a scalar network. A slice or a list gives values (n, k), as an array would.
        """
        columns, is_single = chosen_outputs(key, self.names, self.num_outputs)
        weight, bias, _ = self.layers[-1]
        are_distinct = len(set(columns)) == len(columns)
        return self.with_output(
            weight[columns],
            bias[columns],
            scalar=is_single,
            names=tuple(self.names[column] for column in columns) if self.names and are_distinct else None,
            error_budget=self.error_budget and self.error_budget.of_output(*columns),
            ranges=self.info.ranges and tuple(self.info.ranges[column] for column in columns),
        )

    def with_info(self, **changes: Any) -> "Network":
        """The same network with other entries in `info`, such as `names`, `input_names` or a `box` as its domain."""
        changes = checked_changes(changes, self.num_inputs, self.num_outputs)
        if changes.get("box", self.info.box) != self.info.box:
            # Its ranges may hold on the old box alone.
            changes.setdefault("ranges", None)
        return self._with_last(self.last, **changes)

    def _with_last(self, last: PackedLayers, /, **changes: Any) -> "Network":
        """The network with a last layer that is packed already, and with `changes` to `info`."""
        net = Network.assemble(self.hidden, last, self.index, replace(self.info, **changes), self.basis)
        if changes.keys() & {"dense", "dtype"}:
            net._check_claims()
        return net

    def _check_claims(self) -> None:
        if claim := false_claim(self.info, (self.hidden, self.last), self.index):
            raise InputError(
                f"The info does not suit the network: {claim}. Leave `dense` and `dtype` at their defaults, or compile "
                'with construction="mlp" and that dtype.'
            )

    def _index_and_basis(self) -> tuple[Index, NodalBasis]:
        nodal_chart(self)
        assert self.index is not None and self.basis is not None
        return self.index, self.basis

    def _in_all_charts(self, points: Floats, test: Callable[[AnyChart], Bools]) -> Bools:
        """(n,): whether each point is finite and passes the test of every chart."""
        passed = np.asarray(np.isfinite(points).all(axis=1))
        for chart in self.charts:
            passed &= test(chart)
        return passed

    @property
    def _has_pieces(self) -> bool:
        return self.index is not None and has_pieces(self.hidden, self.last, self.index, self.basis)

    @cached_property
    def _evaluator(self) -> PiecewiseEvaluator | LiveEvaluator | DenseEvaluator:
        if self.info.dense and set(self.hidden.activations) <= set(DENSE_ACTIVATIONS):
            return DenseEvaluator(self.layers)
        if self.index is not None and self._has_pieces:
            return PiecewiseEvaluator(self.hidden, self.last, self.index)
        return LiveEvaluator(self.hidden, self.last, self.index)

    def _checked_points(self, x: ArrayLike) -> Floats:
        """`x` as a contiguous (n, d) array, unless its result would be too large."""
        points = as_points(x, self.num_inputs)
        if len(points) * self.num_outputs > MAX_RESULT:
            raise LimitError(
                f"{len(points):,} points with {self.num_outputs:,} outputs each are past the limit of {MAX_RESULT:,} "
                "values a call. Pass fewer points at a time."
            )
        return points

    def _finished(self, result: Floats, points: Floats) -> Floats:
        """A result (n, k, ...) as users get it: NaN where a point is not finite, and no axis k for a scalar."""
        _fill_nan_where_not_finite(points, result)
        return result[:, 0] if result.shape[1] == 1 and self.info.scalar else result

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the cached evaluator and its workspaces."""
        return Network.assemble, (self.hidden, self.last, self.index, self.info, self.basis)

    def _table(self) -> tuple[str, list[Sequence[str]]]:
        """The title and the rows that `repr` shows."""
        construction = f"{self.info.construction}, " if self.info.construction else ""
        parameters = f", {self.num_parameters:,} parameters" if self.info.dense else ""
        sizes = f"L={self.num_layers}, N={self.num_neurons:,}, M={self.num_weights:,}{parameters}"
        title = f"Network({construction}{sizes})"
        header = ["layer", "inputs", "neurons", "weights", "activation"]
        rows = []
        for number, layer in enumerate(self.layers, 1):
            neurons, inputs = layer.weight.shape
            rows.append([str(number), f"{inputs:,}", f"{neurons:,}", f"{layer.num_weights:,}", layer.activation])
        if len(rows) > _SHOWN_LAYERS:
            half = _SHOWN_LAYERS // 2
            gap = ["..." for _ in header]
            rows = [*rows[:half], gap, *rows[-(half - 1) :]]
        return title, [header, *rows]

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def check_network(net: object, job: str) -> None:
    """Refuse anything but a Network as the argument of `job`."""
    if not isinstance(net, Network):
        raise InputError(f"{job} takes a Network, not {type(net).__name__}. Make one with compile(u) or load(path).")


def check_not_mlp(net: Network, job: str) -> None:
    """Refuse an MLP for a `job` that needs a weight for each nodal value."""
    if net.info.construction == "mlp":
        raise InputError(
            f'An MLP has no hats, so its nodal values are no weights of it. For {job}, use construction "auto". '
            "For an MLP of other values, compile those."
        )


def nodal_chart(net: Network) -> Chart:
    """The one chart of a network that has nodal values. Any other network is refused."""
    check_not_mlp(net, "with_values or nodal_values")
    chart = net.charts[0] if len(net.charts) == 1 else None
    is_on_hats = isinstance(chart, Chart) and chart.tents is None and chart.embedding is None
    if not is_on_hats or (net.basis is None and nodal_degree(net.info) == 1):
        raise InputError(
            "Only a network that was compiled on hats has nodal values: that of a continuous field on affine cells, "
            'with no later operation. Compile the field again, or try construction="fan" or split=True.'
        )
    return cast(Chart, chart)


def nodal_network(layers: NodalLayers, info: Info) -> Network:
    """The network of these layers, with their rounding as its error budget."""
    budget = ErrorBudget.of(ErrorTerm.of("rounding", layers.check.bounds, proved=False))
    return Network.assemble(layers.hidden, layers.last, layers.index, replace(info, error_budget=budget), layers.basis)


def _output_layer(inputs: int, weight: MatrixLike, bias: ArrayLike) -> PackedLayers:
    """(weight, bias) as a checked and packed last layer, over a hidden layer of `inputs` neurons."""
    layer = checked_layer(weight, bias, "identity", "the last layer")
    if layer.weight.shape[1] != inputs:
        raise InputError(f"The last layer must read {inputs:,} neurons, not {layer.weight.shape[1]:,}.")
    return PackedLayers.of(inputs, [layer])


@kernel
def _fill_nan_where_not_finite(points: Floats, result: Floats) -> None:
    """Set result[i] to NaN where points[i] is not finite. `result` is contiguous, with any number of axes."""
    for i in range(len(points)):
        for axis in range(points.shape[1]):
            no_unroll()
            if not np.isfinite(points[i, axis]):
                width = result.size // len(points)
                for k in range(i * width, (i + 1) * width):
                    pointer(result)[k] = np.nan
