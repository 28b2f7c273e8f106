"""Holding what a file declares against what it holds, or can hold at its size."""

from collections.abc import Iterable
from pathlib import Path

from fem2relu.errors import FileError
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import reference_corners
from fem2relu.io.reading import truncated
from fem2relu.support.text import counted

# Deflate, with which HDF5 and netCDF compress, gains at most a factor of 1032.
_BEST_COMPRESSION = 1032
# An array that was never written takes no room. Up to this size it does no harm either.
_HARMLESS_BYTES = 1 << 20


def check_stored(path: Path, byte_count: int) -> None:
    """Refuse an array of HDF5 or netCDF that cannot have been written. Their libraries would make up its numbers."""
    if byte_count > _BEST_COMPRESSION * path.stat().st_size + _HARMLESS_BYTES:
        raise truncated(f"it declares an array of {byte_count:,} bytes, but is far too small to hold one")


def check_count(what: str, declared: int, found: int) -> None:
    """Refuse a table of `what`, such as "points", that has another number of rows than the file declares."""
    if found < declared:
        raise truncated(f"it declares {declared:,} {what}, but has {found:,}")
    if found > declared:
        raise FileError(f"the file declares {declared:,} {what}, but has {found:,}. Correct the count.")


def check_corners(cell_blocks: Iterable[CellBlock]) -> None:
    """Refuse cells that have fewer nodes than their shape has corners."""
    for cell_block in cell_blocks:
        if cell_block.size < len(reference_corners(cell_block.shape, cell_block.size)):
            raise FileError(f"a {cell_block.shape} cannot have {counted(cell_block.size, 'node')}. Correct its type.")
