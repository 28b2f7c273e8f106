"""What a picture is of: a mesh, a function or a network, behind one interface for its domain and its values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.formula import Formula
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms import distance
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.domain import domain
from fem2relu.network.network import Network
from fem2relu.plotting.several_meshes import bounds_of, box_around, in_any_mesh
from fem2relu.support.arrays import Bools, Floats
from fem2relu.support.checks import as_floats, output_number
from fem2relu.support.text import axis_names

Drawable = Mesh | CellMesh | FEFunction | CellFunction | Network
#: What an error is measured against: a formula, or a callable on points (n, d) such as a function or a network.
#: A list has one of these for each component.
ReferenceLike = str | Callable[[Floats], ArrayLike] | Sequence["ReferenceLike"]

# Points are moved off a jump along these slopes, to which no side of a cell is parallel.
_OFF_JUMPS = np.sqrt([0.2, 0.3, 0.5])
# A field is read this share of its mesh from each point, so that a slice along a jump shows one side throughout.
_TIE_BREAK = 1e-10
# An error is also read this many bands from each point, but less than a pixel.
_BANDS_AWAY = 4
_MOST_AWAY = 1e-3
# A domain fills its box if it holds this many random points of that, which show a gap of a thousandth.
_POINTS_IN_BOX = 4096


@dataclass(frozen=True, eq=False)
class Subject:
    """A mesh, a function or a network, with the domain on which it is drawn."""

    source: Drawable
    #: The name of each coordinate.
    axes: tuple[str, ...]
    #: The bounding box of the domain.
    box: Box
    #: None for a network that has no mesh, several, or one that sees its input through an embedding.
    mesh: SortedMesh | MappedCells | None
    #: Whether each of some points (n, d) is in the domain. The rest of the box stays blank.
    contains: Callable[[Floats], Bools]

    @classmethod
    def of(cls, source: object) -> "Subject":
        """The subject for what a user passed to `plot`. Refuses what cannot be drawn."""
        if isinstance(source, Network):
            return cls._of_network(source)
        if not isinstance(source, Mesh | CellMesh | FEFunction | CellFunction):
            raise InputError(f"plot takes a Network, an FEFunction or a Mesh, not {type(source).__name__}.")
        mesh = source if isinstance(source, Mesh | CellMesh) else source.mesh
        cells = mesh.sorted if isinstance(mesh, Mesh) else mesh.mapped
        return cls(
            source,
            axes=axis_names(mesh.dim, mesh.origin.axes),
            box=bounds_of(cells),
            mesh=cells,
            contains=lambda x: cells.locate(x) >= 0,
        )

    @classmethod
    def _of_network(cls, net: Network) -> "Subject":
        """A network is drawn on its own box if it has one, or else on all of its meshes, without their margins."""
        axes = net.input_names
        charts = net.charts
        if net.parameter_names and charts:
            return cls(net, axes, domain(net), mesh=None, contains=net.contains)
        if net.info.box or not charts:
            return cls(net, axes, domain(net), mesh=None, contains=_everywhere)
        mesh = charts[0].mesh if len(charts) == 1 and charts[0].embedding is None else None
        return cls(net, axes, box_around(net, charts), mesh, contains=partial(in_any_mesh, charts))

    def within(self, given: ArrayLike | None) -> "Subject":
        """The same subject, drawn on a box with a pair (low, high) for each axis, if one is given."""
        if given is None:
            return self
        if self.shells:
            raise InputError("A surface or a line in space is drawn whole. Leave out the box.")
        box = Box.of(given, self.box.dim)
        if not (box.sides > 0).all():
            raise InputError(f"The box {list(box.pairs)} is flat. Give each axis a range, and fix one with the slice.")
        return replace(self, box=box)

    @property
    def num_coordinates(self) -> int:
        """How many of the axes are no parameters. They come first."""
        return len(self.axes) - (len(self.source.parameter_names) if isinstance(self.source, Network) else 0)

    def usual_level(self, axis: int) -> float:
        """The value of a parameter at the sample that is nearest to the middle of all, or else its own middle."""
        assert isinstance(self.source, Network)
        middle = self.box.low + self.box.sides / 2
        if self.source.info.samples is None:
            return float(middle[axis])
        first = self.num_coordinates
        samples = np.column_stack([self.source.info.samples[name] for name in self.axes[first:]])
        distances = np.linalg.norm((samples - middle[first:]) / self.box.sides[first:], axis=1)
        return float(samples[distances.argmin(), axis - first])

    @property
    def shells(self) -> list[MappedCells]:
        """The meshes, if all are surfaces or all are lines in space. Else none."""
        meshes = [self.mesh]
        if isinstance(self.source, Network) and self.source.index and not self.source.info.box:
            meshes = [None if chart.embedding else chart.mesh for chart in self.source.index.charts]
        shells = [mesh for mesh in meshes if isinstance(mesh, MappedCells) and mesh.cell_dim < mesh.dim]
        return shells if len(shells) == len(meshes) and len({shell.cell_dim for shell in shells}) == 1 else []

    @property
    def band(self) -> float | None:
        """As `Info.band`. A function that jumps has bands of no width."""
        if isinstance(self.source, CellFunction):
            return 0.0 if self.source.jumps.any() else None
        return self.source.info.band if isinstance(self.source, Network) else None

    def required_mesh(self) -> SortedMesh | MappedCells:
        """`mesh`, for a picture that cannot do without."""
        if self.mesh is None:
            raise InputError("This picture needs a mesh, and the network has none, or several. Draw its field instead.")
        return self.mesh

    def required_field(self) -> FEFunction | CellFunction | Network:
        """`source`, for a picture that needs values."""
        if isinstance(self.source, Mesh | CellMesh):
            raise InputError('A mesh has no field to draw. Pass a network or a function, or choose "mesh" or "hat".')
        return self.source

    @property
    def num_components(self) -> int:
        field = self.required_field()
        return field.num_outputs if isinstance(field, Network) else field.components

    def chosen_components(self, component: int | str | None, most: int) -> dict[int, str]:
        """The number and the title of the `component` asked for, or else of each of the first `most`."""
        names = self.required_field().names
        count = self.num_components
        numbers = range(min(count, most)) if component is None else [output_number(component, names, count)]
        if names:
            return {number: names[number] for number in numbers}
        return {number: "u" if count == 1 else f"u[{number}]" for number in numbers}

    def values(self, x: Floats, component: int) -> Floats:
        """(n,): one component at points (n, d), as the function or the network itself computes it."""
        field = self.required_field()
        if isinstance(field, Network):
            return field.output(component)(x)
        if isinstance(field, CellFunction):
            scalar = CellFunction(field.mesh, [values[:, :, component] for values in field.cell_values])
            values = scalar(x if self.band is None or self.shells else x + self._step(_TIE_BREAK))
            has_left = np.isnan(values)
            values[has_left] = scalar(x[has_left])
            return values
        coefficients = field.coefficients.reshape(-1, field.components)[:, component]
        return FEFunction.from_coefficients(field.space, coefficients)(x)

    def errors(self, x: Floats, component: int, reference: ReferenceLike | None) -> Floats:
        """(n,): one component less the reference at points (n, d). NaN where the reference has no value.

        On a jump and in its band, either side is right. So a point there gets the error of one just beside it.
        """

        def errors_at(points: Floats) -> Floats:
            return self.values(points, component) - self.exact_values(points, reference)[:, component]

        errors = errors_at(x)
        if self.band is not None and not self.shells:
            bound = self.source.error_bound if isinstance(self.source, Network) else None
            step = self._step(min(_BANDS_AWAY * max(self.band, _TIE_BREAK), _MOST_AWAY))
            for sign in (1, -1):
                rows = np.flatnonzero(abs(errors) > (bound or 0.0))
                rows = rows[self.contains(x[rows] + sign * step)]
                if len(rows):
                    beside = errors_at(x[rows] + sign * step)
                    errors[rows] = np.where(abs(beside) < abs(errors[rows]), beside, errors[rows])
        is_finite = np.isfinite(errors)
        if not is_finite.any():
            raise InputError("The reference has no value at the points drawn. Check that it has the same domain.")
        return np.where(is_finite, errors, np.nan)

    def exact_values(self, x: Floats, reference: ReferenceLike | None) -> Floats:
        """(n, components): the reference at points (n, d). One with a single value serves every component."""
        exact = self._reference_values(reference, x)
        has_row_for_each_point = exact.shape[:1] == (len(x),)
        if not has_row_for_each_point or exact.size not in (len(x), len(x) * self.num_components):
            raise InputError(
                f"The reference gave shape {exact.shape} at {len(x):,} points. It needs a row for each point, with "
                f"{self.num_components} value(s)."
            )
        return np.broadcast_to(exact.reshape(len(x), -1), (len(x), self.num_components))

    @property
    def norm(self) -> str:
        """The norm in which a network was built to be accurate: "max", "l2" or "h1"."""
        return self.source.info.norm if isinstance(self.source, Network) else "max"

    def distance_to(self, reference: ReferenceLike | None, norm: str) -> float:
        """The error of all components together, on the mesh or else on the box."""
        mesh = self._domain_of_norms()
        # A function or a network knows its own gradient and its own cells.
        if isinstance(reference, FEFunction | CellFunction | Network):
            return distance(self.required_field(), reference, mesh, norm)
        return distance(self.required_field(), partial(self.exact_values, reference=reference), mesh, norm)

    def _domain_of_norms(self) -> Mesh | CellMesh | ArrayLike:
        """The mesh, or the box if the domain fills that."""
        if isinstance(self.mesh, SortedMesh):
            return Mesh(*self.mesh.given_arrays())
        if self.mesh is not None:
            return CellMesh(self.mesh.points, self.mesh.cell_blocks, seek_overlaps=False)
        points = np.random.default_rng(0).uniform(*self.box, (_POINTS_IN_BOX, self.box.dim))
        if not self.contains(points).all():
            raise InputError(
                "The network has several meshes, so a norm needs a domain. Measure with distance(net, exact, mesh), "
                "and draw (sizes, errors)."
            )
        return self.box.pairs

    def _step(self, share: float) -> Floats:
        """(d,): a step across any jump, of this share of the domain."""
        return share * self.box.sides * np.resize(_OFF_JUMPS, self.box.dim)

    def _reference_values(self, reference: ReferenceLike | None, x: Floats) -> Floats:
        """What the reference gives at points (n, d), with its shape not yet checked."""
        if isinstance(reference, list | tuple) and reference:
            return np.column_stack([self._reference_values(entry, x) for entry in reference])
        function = Formula(reference, self.axes) if isinstance(reference, str) else reference
        if not callable(function):
            raise InputError("An error needs a reference: a function, a network, a formula or a callable on points.")
        if isinstance(function, FEFunction | CellFunction) and function.mesh.dim == self.num_coordinates:
            x = x[:, : self.num_coordinates]
        try:
            values = function(x)
        except (TypeError, IndexError, ValueError) as error:
            raise InputError(
                f"The reference must take one array of points, of shape (n, {x.shape[1]}): {error}"
            ) from error
        return as_floats(values, "The reference's values")


def _everywhere(x: Floats) -> Bools:
    return np.ones(len(x), bool)
