"""A mesh, a function or a network, reduced to what a picture needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.formula import Formula
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.domain import OVERLAP, domain, sample_points
from fem2relu.network.network import Network
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.checks import as_floats, output_number


@dataclass(frozen=True, eq=False)
class Subject:
    source: Mesh | FEFunction | Network
    #: The name of each coordinate, and the domain's bounds along it as (2, d).
    axes: tuple[str, ...]
    bounds: Floats
    #: The mesh, if there is exactly one.
    grid: SortedMesh | None
    contains: Callable[[Floats], Bools]

    @classmethod
    def of(cls, source: object) -> "Subject":
        if isinstance(source, Network):
            return cls._of_network(source)
        if not isinstance(source, Mesh | FEFunction):
            raise InputError(f"plot takes a Network, an FEFunction or a Mesh, not {type(source).__name__}.")
        mesh = source if isinstance(source, Mesh) else source.mesh
        grid = mesh.sorted
        return cls(
            source, _axes(mesh.origin.axes, mesh.dim), np.array(grid.bounds), grid, lambda x: grid.locate(x) >= 0
        )

    @classmethod
    def _of_network(cls, net: Network) -> "Subject":
        axes, charts = _axes(net.info.axes, net.num_inputs), net.index.charts if net.index else ()
        if not net.info.box and len(charts) == 1 and charts[0].embedding is None:
            return cls(net, axes, domain(net), charts[0].mesh, net.contains)
        masked = not net.info.box and net.contains(sample_points(net, 1000)).mean() > OVERLAP
        return cls(net, axes, domain(net), None, net.contains if masked else lambda x: np.ones(len(x), bool))

    def own_grid(self) -> SortedMesh:
        if self.grid is None:
            raise InputError("This picture needs a mesh, and the network has none, or several. Draw its field instead.")
        return self.grid

    def function(self) -> FEFunction | Network:
        if isinstance(self.source, Mesh):
            raise InputError('A mesh has no field to draw. Pass a network or a function, or choose "mesh" or "hat".')
        return self.source

    @property
    def outputs(self) -> int:
        function = self.function()
        return function.num_outputs if isinstance(function, Network) else function.components

    def columns(self, component: int | str | None, most: int) -> dict[int, str]:
        """The outputs to draw, with their titles: the one asked for, or the first few."""
        names, count = self.function().names, self.outputs
        chosen = range(min(count, most)) if component is None else [output_number(component, names, count)]
        return {k: names[k] if names else "u" if count == 1 else f"u[{k}]" for k in chosen}

    def values(self, x: Floats, column: int) -> Floats:
        """One output, as the subject itself computes it."""
        function = self.function()
        if isinstance(function, Network):
            return function.output(column)(x)
        coefficients = function.coefficients.reshape(-1, self.outputs)[:, column]
        return FEFunction.from_coefficients(function.space, coefficients)(x)

    def errors(self, x: Floats, column: int, reference: Any) -> Floats:
        """One output less `reference`: a formula, a callable or a list of these. NaN where that has no value."""
        exact = self._sampled(reference, x)
        if exact.shape[:1] != x.shape[:1] or exact.size not in (len(x), len(x) * self.outputs):
            raise InputError(
                f"The reference gave shape {exact.shape} at {len(x):,} points. It needs a row for each point, with "
                f"{self.outputs} value(s)."
            )
        exact = exact.reshape(len(x), -1)
        errors = self.values(x, column) - exact[:, min(column, exact.shape[1] - 1)]
        if not np.isfinite(errors).any():
            raise InputError("The reference has no value at the points drawn. Check that it has the same domain.")
        return np.where(np.isfinite(errors), errors, np.nan)

    def _sampled(self, reference: Any, x: Floats) -> Floats:
        if isinstance(reference, list | tuple) and reference:
            return np.column_stack([self._sampled(part, x) for part in reference])
        function = Formula(reference, "".join(self.axes)) if isinstance(reference, str) else reference
        if not callable(function):
            raise InputError("An error needs a reference: a function, a network, a formula or a callable on points.")
        return as_floats(function(x), "The reference's values")


def _axes(named: str, dim: int) -> tuple[str, ...]:
    return tuple(named if len(named) == dim else "xyzw"[:dim] if dim <= 4 else (f"x{j}" for j in range(dim)))
