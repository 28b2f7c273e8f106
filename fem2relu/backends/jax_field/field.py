"""The function that `to_jax` returns, with its rules for the shapes and types of points."""

from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fem2relu.backends.containment import InsideTables
from fem2relu.backends.jax_field.operations import in_parts
from fem2relu.backends.jax_field.pointwise import derivatives, on_all_points
from fem2relu.backends.jax_field.tables import OPS, JaxMatrices, JaxPlan, JaxTables
from fem2relu.backends.points import contains_in_all, outlines_of, skips_neurons
from fem2relu.errors import InputError
from fem2relu.network.network import Network
from fem2relu.network.plan.derivation import plan_of
from fem2relu.support.arrays import EPS


class _FieldSource:
    """The network of a field, and the tables of `contains`, which are made when they are first needed."""

    def __init__(self, net: Network) -> None:
        self.net = net
        self._outlines: dict[float, JaxTables] = {}

    def outlines(self, precision: float) -> JaxTables:
        """For points of this precision. They leave out the locators that a plan has."""
        if precision not in self._outlines:
            plan = plan_of(self.net, relabel=True) if skips_neurons(self.net) else None
            outlines = outlines_of(self.net, plan, precision)
            if plan is not None:
                outlines = tuple(each._replace(locator=None) for each in outlines)  # type: ignore[arg-type]
            self._outlines[precision] = JaxTables.of(outlines)
        return self._outlines[precision]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class JaxField:
    """Maps points (..., d) to values (...), or (..., k) for k components, of their type. In 1D d may be left out.

    It is a pytree, whose leaves are constants: no derivative reaches them.
    """

    _program: JaxPlan | JaxMatrices
    _source: _FieldSource = field(metadata={"static": True})

    @classmethod
    def of(cls, net: Network) -> Self:
        with jax.enable_x64(True):
            program = JaxMatrices.of(net) if net.info.dense else JaxPlan(JaxTables.of(plan_of(net, relabel=True)))
        return cls(program, _FieldSource(net))

    def __call__(self, x: Any) -> Array:
        net = self._source.net
        program = self._checked_program()
        x, shape = self._points(x)
        dtype = jax.dtypes.canonicalize_dtype(x.dtype if jnp.issubdtype(x.dtype, jnp.floating) else float)
        # Matrix products need no shield if JAX has their type.
        is_plain = isinstance(program, JaxMatrices) and jax.dtypes.canonicalize_dtype(program.dtype) == program.dtype
        with jax.enable_x64(True):
            x = self._rows(x, shape)
            program = lax.stop_gradient(program)
            (values,) = _by_products(dtype, program, x) if is_plain else derivatives(0, dtype, program, x)
            return values.reshape(shape if net.num_outputs == 1 and net.info.scalar else (*shape, net.num_outputs))

    def contains(self, x: Any) -> Array:
        """(...) bool: whether each point lies in the mesh, as `net.contains` with the precision of the type of x."""
        program = self._checked_program()
        x, shape = self._points(x)
        with jax.enable_x64(True):
            x = self._rows(lax.stop_gradient(x), shape)
            precision = max(EPS, float(jnp.finfo(x.dtype).eps))
            tables = (
                self._source.outlines(precision),
                lax.stop_gradient(program) if isinstance(program, JaxPlan) else None,
            )
            return on_all_points(partial(_contained, precision), tables, x)[0].reshape(shape)

    def __repr__(self) -> str:
        return f"JaxField(inputs={self._source.net.num_inputs}, outputs={self._source.net.num_outputs})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the network. JAX would load float64 arrays as float32."""
        return JaxField.of, (self._source.net,)

    def _checked_program(self) -> JaxPlan | JaxMatrices:
        program = self._program
        for leaf in jax.tree.leaves(program):
            if jnp.issubdtype(leaf.dtype, jnp.floating) and (found := jax.typeof(leaf).dtype) != program.dtype:
                raise InputError(
                    f"The field's tables have been cast from {program.dtype} to {found}, which ruins its values. "
                    "Keep the field out of the parameters that you cast or optimise, and out of numpy."
                )
        return program

    def _points(self, x: Any) -> tuple[Any, tuple[int, ...]]:
        """The points as an array of numpy or JAX, and their shape without the axis of coordinates."""
        dim = self._source.net.num_inputs
        try:
            x = jnp.asarray(x) if any(isinstance(leaf, Array) for leaf in jax.tree.leaves(x)) else np.asarray(x)
            is_real = any(jnp.issubdtype(x.dtype, kind) for kind in (jnp.floating, jnp.integer, bool))
        except (TypeError, ValueError):
            is_real = False
        if not is_real:
            raise InputError("The field takes an array of real numbers. Convert the points with jax.numpy.asarray.")
        if x.ndim and x.shape[-1] == dim:
            return x, x.shape[:-1]
        if dim == 1:
            return x, x.shape
        raise InputError(f"Points must have shape (..., {dim}), not {x.shape}.")

    def _rows(self, x: Any, shape: tuple[int, ...]) -> Array:
        """(n, d) floats. Float64 must be enabled, so that numpy's points keep all their digits."""
        x = jnp.asarray(x, None if jnp.issubdtype(x.dtype, jnp.floating) else jnp.float64)
        return x.reshape(prod(shape), self._source.net.num_inputs)


@partial(jax.jit, static_argnums=0)
def _by_products(dtype: Any, matrices: JaxMatrices, x: Array) -> tuple[Array, ...]:
    return in_parts(lambda part: (matrices.values(part.astype(matrices.dtype), True).astype(dtype),), x, matrices.cost)


@partial(jax.jit, static_argnums=0)
def _contained(precision: float, tables: tuple[JaxTables, JaxPlan | None], x: Array) -> tuple[Array, ...]:
    outlines: list[InsideTables] = tables[0].unpacked()
    if tables[1] is not None:
        charts = tables[1].tables.unpacked().charts
        outlines = [each._replace(locator=chart.locator) for each, chart in zip(outlines, charts, strict=True)]
    cost = sum(outline.locator.cell_cost for outline in outlines)
    return in_parts(lambda part: (contains_in_all(OPS, outlines, part.astype(jnp.float64), precision),), x, cost)
