"""Snapshots in a temporary file, so that memory holds one at a time, or one stretch of the unknowns of all."""

import pickle
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Self

import numpy as np

from fem2relu.compiler.compression import tolerance_scales
from fem2relu.compiler.driver import compile
from fem2relu.errors import FileError, InputError
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted, listed
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.unknowns import AnyFunction, Unknowns, unknowns_like

# A series of up to so many bytes never touches the disk.
_BYTES_IN_MEMORY = 1 << 24
# A stretch of all snapshots has about so many numbers, which take 16 MiB.
_NUMBERS_PER_STRETCH = 1 << 21


class SeriesRanges:
    """The least and the greatest nodal value of each of k components, over all snapshots so far."""

    def __init__(self, components: int) -> None:
        self._low = np.full(components, np.inf)
        self._high = np.full(components, -np.inf)

    def include(self, u: AnyFunction) -> None:
        for values in [u.values] if isinstance(u, FEFunction) else u.cell_values:
            self._low = np.minimum(self._low, values.reshape(-1, u.components).min(axis=0))
            self._high = np.maximum(self._high, values.reshape(-1, u.components).max(axis=0))

    @property
    def sizes(self) -> Floats:
        """(k,): the largest magnitudes."""
        return np.maximum(abs(self._low), abs(self._high))

    @property
    def scales(self) -> Floats:
        """(k,): what tolerances are shares of, as in compression."""
        return tolerance_scales(self._low, self._high)


class SnapshotTable:
    """n vectors of unknowns for each of k components, in the file of a `SnapshotStore`."""

    def __init__(self, spool: "_Spool", unknowns: Unknowns, ranges: SeriesRanges) -> None:
        self.unknowns = unknowns
        self._spool = spool
        self._starts: list[int] = []
        self.ranges = ranges

    def __len__(self) -> int:
        return len(self._starts)

    def append(self, values: Floats) -> None:
        """Add a snapshot by its unknowns, (size, k)."""
        self._starts.append(self._spool.append(values.T.tobytes()))

    def vector(self, number: int, component: int, first: int = 0, count: int | None = None) -> Floats:
        """(count,): the unknowns of one component of one snapshot, from `first` on. By default all."""
        start = self._starts[number] + 8 * (component * self.unknowns.size + first)
        return np.frombuffer(self._spool.read(start, 8 * (count or self.unknowns.size)))

    def values(self, number: int) -> Floats:
        """(size, k): the unknowns of one snapshot."""
        return np.column_stack([self.vector(number, component) for component in range(len(self.ranges.sizes))])

    def stretches(self, component: int) -> Iterator[Floats]:
        """(n, some unknowns) again and again: one component of all snapshots, from the first unknown to the last."""
        step = max(_NUMBERS_PER_STRETCH // len(self), len(self))
        for first in range(0, self.unknowns.size, step):
            count = min(step, self.unknowns.size - first)
            yield np.array([self.vector(number, component, first, count) for number in range(len(self))])


class SnapshotStore:
    """Functions with the same components, as they come. Use it in a `with` block, at whose end the file is removed."""

    def __init__(self) -> None:
        self._spool = _Spool()
        #: For each snapshot, its row in `table`, or else the place and the length of its pickle.
        self._places: list[int | tuple[int, int]] = []
        #: The number of unknowns and of cells of each snapshot's own space.
        self.unknown_counts: list[int] = []
        self.cell_counts: list[int] = []
        #: (k,) or (1,): the most that `split=True` has changed a snapshot.
        self.splitting_errors = np.zeros(1)
        #: The notes that all snapshots have.
        self.notes: list[str] = []
        self.first: AnyFunction
        self.ranges: SeriesRanges
        #: The snapshots that lie in the space of the first.
        self.table: SnapshotTable

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def __len__(self) -> int:
        return len(self._places)

    def add(self, u: AnyFunction, label: str) -> None:
        """Keep a snapshot. Messages call it `label`, such as "The snapshot at t = 2"."""
        _check_function(u, label)
        if not self._places:
            self.first = u
            self.ranges = SeriesRanges(u.components)
            self.table = self.new_table(unknowns_like(u))
            self.notes = [*u.mesh.notes, *u.notes]
        _check_alike(u, self.first, label)
        self.notes = [note for note in self.notes if note in (*u.mesh.notes, *u.notes)]
        self.ranges.include(u)
        self.splitting_errors = np.maximum(self.splitting_errors, _splitting_errors(u))
        values = self.table.unknowns.of(u)
        self.unknown_counts.append(unknowns_like(u).size)
        self.cell_counts.append(len(u.mesh.cells))
        if values is None:
            data = pickle.dumps(plain(u))
            self._places.append((self._spool.append(data), len(data)))
        else:
            self._places.append(len(self.table))
            self.table.append(values)

    def function(self, number: int) -> AnyFunction:
        """One snapshot, in a space that holds it exactly."""
        place = self._places[number]
        if isinstance(place, int):
            return self.table.unknowns.function(self.table.values(place))
        u: AnyFunction = pickle.loads(self._spool.read(*place))
        return u

    def functions(self) -> Iterator[AnyFunction]:
        """All snapshots, one at a time."""
        return map(self.function, range(len(self)))

    def new_table(self, unknowns: Unknowns) -> SnapshotTable:
        """An empty table in the same file."""
        return SnapshotTable(self._spool, unknowns, self.ranges)


def in_order(functions: Iterable[AnyFunction], samples: Samples) -> Iterator[tuple[AnyFunction, str]]:
    """Each function, with what messages call it. There must be exactly one for each sample."""
    if isinstance(functions, str) or not np.iterable(functions):
        raise InputError(f"The snapshots must be a list or a generator of functions, not {type(functions).__name__}.")
    count = 0
    for u in functions:
        if count == len(samples):
            raise InputError(f"The inputs have {count:,} values each, but there are more snapshots. Give one for each.")
        label = f"The snapshot at {samples.text(count)}"
        _check_function(u, label)
        yield u, label
        count += 1
    if count < len(samples):
        found = counted(count, "snapshot") + (", as from a generator that is used up" if not count else "")
        raise InputError(f"The inputs have {len(samples):,} values each, but there came {found}. Give one for each.")


def plain(u: AnyFunction) -> AnyFunction:
    """The same function, without the equation that a solution holds. That may have callables, which do not pickle."""
    if isinstance(u, FEFunction) and type(u) is not FEFunction:
        return FEFunction.from_coefficients(u.space, u.coefficients, names=u.names, notes=u.notes)
    if isinstance(u, CellFunction) and type(u) is not CellFunction:
        values = [array.reshape(*array.shape[:2], *u.value_shape) for array in u.cell_values]
        return CellFunction(u.mesh, values, names=u.names, notes=u.notes)
    return u


def _check_alike(u: AnyFunction, first: AnyFunction, label: str) -> None:
    """Refuse a snapshot that is another kind of field than the first."""
    axes, first_axes = u.mesh.origin.axes, first.mesh.origin.axes
    if u.mesh.dim != first.mesh.dim:
        fault = f"is {u.mesh.dim}D, but the first is {first.mesh.dim}D"
    elif axes and first_axes and axes != first_axes:
        fault = f"has the coordinates {axes}, but the first has {first_axes}"
    elif u.components != first.components:
        fault = f"has {counted(u.components, 'component')}, but the first has {first.components}"
    elif u.names and first.names and u.names != first.names:
        fault = f"is the field {listed(u.names)}, but the first is {listed(first.names)}"
    else:
        return
    raise InputError(f"{label} {fault}. All snapshots must be of one field on one domain.")


def _check_function(u: object, label: str) -> None:
    if not isinstance(u, FEFunction | CellFunction):
        raise InputError(f"{label} is a {type(u).__name__}, not a function. Make it with solve or read_function.")


def _splitting_errors(u: AnyFunction) -> Floats:
    """(k,) or (1,): how far a snapshot lies from its file's own field. Only its network goes on into curved cells."""
    if u.split_from is None:
        return np.zeros(1)
    budget = compile(u).error_budget
    assert budget is not None
    return budget.of_cause("splitting").by_output


class _Spool:
    """A temporary file that only grows. It has no name, so nothing is left of it however the program ends."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        self._length = 0

    def append(self, data: bytes) -> int:
        """Write at the end, and return where the data start."""
        start = self._length
        try:
            self._file.seek(start)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise FileError(
                f"The snapshots cannot be kept in {gettempdir()} ({error.strerror}). Set TMPDIR to a folder with room."
            ) from error
        self._length += len(data)
        return start

    def read(self, start: int, length: int) -> bytes:
        self._file.seek(start)
        return self._file.read(length)

    def close(self) -> None:
        self._file.close()
