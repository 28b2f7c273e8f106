"""A feed-forward network with sparse layers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fem2relu.errors import InputError, LimitError
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.evaluation.plain import plain_pass
from fem2relu.network.index import Index
from fem2relu.network.info import Info, NodalBasis
from fem2relu.network.layers import Layer, PackedLayers, checked_layer
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.checks import as_floats, as_points
from fem2relu.support.intrinsics import no_unroll, pointer
from fem2relu.support.jit import kernel
from fem2relu.support.text import html_table, text_table

MAX_RESULT = 2**31
_SHOWN_LAYERS = 16


class Network:
    """Layers (A, b), with ρ after all but the last. A layer given as (A, b, activation) names another activation.

    The network copies its layers and never changes. `index` lists the neurons that matter in each region, and is
    taken on trust: `forward` does without it.
    """

    def __init__(
        self,
        layers: Iterable[Sequence[Any]],
        *,
        index: Index | None = None,
        info: Info | None = None,
        basis: NodalBasis | None = None,
    ) -> None:
        *hidden, last = checked = _checked_layers(list(layers) if isinstance(layers, Iterable) else [])
        stacks = PackedLayers.of(checked[0].weight.shape[1], hidden), PackedLayers.of(last.weight.shape[1], [last])
        self._state = *stacks, index, info or Info(), basis

    @classmethod
    def assemble(
        cls, hidden: PackedLayers, last: PackedLayers, index: Index | None, info: Info, basis: NodalBasis | None
    ) -> "Network":
        """A network that shares these parts, with no copy and no check."""
        net = cls.__new__(cls)
        net._state = hidden, last, index, info, basis
        return net

    @property
    def hidden(self) -> PackedLayers:
        return self._state[0]

    @property
    def last(self) -> PackedLayers:
        return self._state[1]

    @property
    def index(self) -> Index | None:
        return self._state[2]

    @property
    def info(self) -> Info:
        return self._state[3]

    @property
    def basis(self) -> NodalBasis | None:
        return self._state[4]

    @property
    def layers(self) -> tuple[Layer, ...]:
        return self.hidden.layers + self.last.layers

    @property
    def num_inputs(self) -> int:
        return self.hidden.inputs

    @property
    def num_outputs(self) -> int:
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
    def error_bound(self) -> float | None:
        """How far the network may be from the function that it was compiled from, in `info.norm`."""
        return self.info.error_bound

    @property
    def error_budget(self) -> ErrorBudget | None:
        """The terms that `error_bound` is the sum of, for each output."""
        return self.info.error_budget

    @property
    def gradient_bound(self) -> float | None:
        return self.info.gradient_bound

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.info.names

    def forward(self, x: ArrayLike) -> Floats:
        """The plain pass through every neuron: (n,) or (n, k). A point that is not finite gives NaN."""
        points = self._points(x)
        return self._shaped(plain_pass(self.hidden, self.last, points), points)

    def __call__(self, x: ArrayLike) -> Floats:
        """The same values as `forward`, from the live neurons alone."""
        if self.index is None:
            return self.forward(x)
        points = self._points(x)
        return self._shaped(self._live.values(points), points)

    def gradient(self, x: ArrayLike) -> Floats:
        """(n, d) or (n, k, d). At a node or on a face, the gradient in one adjacent cell."""
        points = self._points(x)
        return self._shaped(self._live.gradients(points), points)

    def contains(self, x: ArrayLike) -> Bools:
        """Whether each point is finite and lies in the mesh, or in every mesh of a combination."""
        points = as_points(x, self.num_inputs)
        inside = np.asarray(np.isfinite(points).all(axis=1))
        for chart in self.index.charts if self.index else ():
            inside &= chart.mesh.locate(chart.embedded(points)) >= 0
        return inside

    def with_values(self, values: ArrayLike, names: Sequence[str] | None = None) -> "Network":
        """The network of other nodal values, (nodes,) or (nodes, k), on the same mesh. It shares the hidden layers."""
        if self.basis is None:
            raise InputError(
                "Only a network compiled from a function of degree 1 takes new nodal values. Compile again."
            )
        last, budget, scalar = nodal_output(self.basis, values)
        if names is not None and len(names) != last.num_neurons:
            raise InputError(f"There are {len(names)} names for {last.num_neurons} components. Give one for each.")
        labels = None if names is None else tuple(names)
        info = replace(self.info, error_budget=budget, scalar=scalar, names=labels, notes=(), problem=None, source=None)
        return Network.assemble(self.hidden, last, self.index, info, self.basis)

    def with_output(self, weight: Any, bias: ArrayLike = 0.0, **changes: Any) -> "Network":
        """The network with the last layer (weight, bias), and with `changes` to `info`. It shares the hidden layers."""
        last = PackedLayers.of(self.last.inputs, [checked_layer(weight, bias, "identity", "the last layer")])
        return Network.assemble(self.hidden, last, self.index, replace(self.info, **changes), self.basis)

    def output(self, column: int) -> "Network":
        """The scalar network of one output. It shares the hidden layers."""
        weight, bias, _ = self.layers[-1]
        names = self.names and (self.names[column],)
        budget = self.error_budget and self.error_budget.of_output(column)
        return self.with_output(weight[[column]], bias[[column]], scalar=True, names=names, error_budget=budget)

    def with_info(self, **changes: Any) -> "Network":
        """The same network with other entries in `info`."""
        return Network.assemble(self.hidden, self.last, self.index, replace(self.info, **changes), self.basis)

    @cached_property
    def _live(self) -> LiveEvaluator:
        return LiveEvaluator(self.hidden, self.last, self.index)

    def _points(self, x: ArrayLike) -> Floats:
        points = as_points(x, self.num_inputs)
        if len(points) * self.num_outputs > MAX_RESULT:
            raise LimitError(
                f"{len(points):,} points with {self.num_outputs:,} outputs each are past the limit of {MAX_RESULT:,} "
                "values a call. Pass fewer points at a time."
            )
        return points

    def _shaped(self, result: Floats, points: Floats) -> Floats:
        _blank_non_finite(points, result)
        return result[:, 0] if result.shape[1] == 1 and self.info.scalar else result

    def __reduce__(self) -> tuple[Any, ...]:
        return Network.assemble, self._state

    def _table(self) -> tuple[str, list[Sequence[str]]]:
        made = f"{self.info.construction}, " if self.info.construction else ""
        title = f"Network({made}L={self.num_layers}, N={self.num_neurons:,}, M={self.num_weights:,})"
        rows: list[Sequence[str]] = [
            (str(n), f"{layer.weight.shape[1]:,}", f"{len(layer.bias):,}", f"{layer.num_weights:,}", layer.activation)
            for n, layer in enumerate(self.layers, 1)
        ]
        if len(rows) > _SHOWN_LAYERS:
            rows[_SHOWN_LAYERS // 2 : -_SHOWN_LAYERS // 2 + 1] = [("...",) * 5]
        return title, [("layer", "inputs", "neurons", "weights", "activation"), *rows]

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


def check_network(net: object, job: str) -> None:
    """Refuse anything but a Network as the argument of `job`."""
    if not isinstance(net, Network):
        raise InputError(f"{job} takes a Network, not {type(net).__name__}. Make one with compile(u) or load(path).")


@kernel
def _blank_non_finite(points: Floats, result: Floats) -> None:
    """`result` is contiguous, with any number of axes."""
    for i in range(len(points)):
        for j in range(points.shape[1]):
            no_unroll()
            if not np.isfinite(points[i, j]):
                width = result.size // len(points)
                for k in range(i * width, (i + 1) * width):
                    pointer(result)[k] = np.nan


def nodal_output(basis: NodalBasis, values: ArrayLike) -> tuple[PackedLayers, ErrorBudget, bool]:
    """The last layer for these nodal values, its error bound, and whether the field is a scalar."""
    nodal, nodes = as_floats(values, "The nodal values"), basis.matrix.shape[0]
    if nodal.ndim not in (1, 2) or len(nodal) != nodes or not nodal.size:
        raise InputError(f"The nodal values have shape {nodal.shape}. Give ({nodes},) or ({nodes}, k): a row a node.")
    if not np.isfinite(nodal).all():
        raise InputError(f"The value at node {np.argwhere(~np.isfinite(nodal))[0, 0]} is not finite. Correct it.")
    weight = sparse.csr_array((basis.matrix.T @ nodal.reshape(nodes, -1)).T)
    last = PackedLayers.of(weight.shape[1], [checked_layer(weight, 0.0, "identity", "the last layer")])
    rounding = ErrorTerm.of("rounding", (basis.rounding * abs(nodal.T)).max(axis=-1), proved=False)
    return last, ErrorBudget.of(rounding), nodal.ndim == 1


def _checked_layers(given: list[Sequence[Any]]) -> list[Layer]:
    if not given or not all(isinstance(layer, tuple | list) and len(layer) in (2, 3) for layer in given):
        raise InputError("A network needs at least one layer, each as (A, b) or (A, b, activation).")
    layers: list[Layer] = []
    for n, (weight, bias, *named) in enumerate(given, 1):
        activation = named[0] if named else "identity" if n == len(given) else "relu"
        layer = checked_layer(weight, bias, activation, f"layer {n}")
        if layers and layer.weight.shape[1] != len(layers[-1].bias):
            raise InputError(
                f"Layer {n} takes {layer.weight.shape[1]} inputs, but layer {n - 1} has {len(layers[-1].bias)} "
                "neurons. Each weight must be outputs by inputs."
            )
        layers.append(layer)
    if layers[-1].activation != "identity":
        raise InputError('The last layer has no activation. Give it as (A, b), or with "identity".')
    if not (layers[0].weight.shape[1] and len(layers[-1].bias)):
        raise InputError("A network needs at least one input and one output.")
    return layers
