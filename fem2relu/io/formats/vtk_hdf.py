"""VTKHDF: one of VTK's data sets in HDF5, or several as blocks, with or without steps."""

from pathlib import Path

import h5py

from fem2relu.errors import FileError
from fem2relu.io.contents.fields import FileContents
from fem2relu.io.contents.pieces import joined_parts
from fem2relu.io.contents.series import steps_contents
from fem2relu.io.formats.hdf5_files import opened
from fem2relu.io.formats.vtk_data_set import kind_not_read
from fem2relu.io.formats.vtk_hdf_steps import GRIDS, VtkHdfStep, kind_of, times_of

_KINDS = ("UnstructuredGrid", "PolyData", *GRIDS)
_COMPOSITES = ("MultiBlockDataSet", "PartitionedDataSetCollection")


def read(path: Path) -> FileContents:
    """The last step is read now, and the others when they are asked for. A steady block belongs to every step."""
    with opened(path) as file:
        all_times = {name: times_of(group) for name, group in _data_sets(file).items()}
    times = max(all_times.values(), key=len)
    if any(own not in ([], times) for own in all_times.values()):
        raise FileError("the blocks have different steps. In ParaView, apply Merge Blocks, and save the result.")

    def read_step(step: int) -> FileContents:
        with opened(path) as file:
            blocks = [VtkHdfStep(path, file, name, step if own else 0) for name, own in all_times.items()]
            return joined_parts([block.contents() for block in blocks])

    return steps_contents(times, read_step)


def _data_sets(file: h5py.File) -> dict[str, h5py.Group]:
    """The group of each data set, by its path."""
    if "VTKHDF" not in file:
        raise FileError("there is no group VTKHDF. If an .xdmf file describes these arrays, give that file.")
    root = file["VTKHDF"]
    groups = {"VTKHDF": root}
    if kind_of(root) in _COMPOSITES:
        # The assembly only links to the blocks, and an empty block has no type.
        groups = {f"VTKHDF/{name}": root[name] for name in root if name != "Assembly" and "Type" in root[name].attrs}
    if not groups:
        raise FileError("this set of blocks is empty. Write it again.")
    for kind in map(kind_of, groups.values()):
        if kind not in _KINDS:
            raise kind_not_read(kind)
    return groups
