"""The points in a Geometry element of XDMF: listed one by one, or those of a grid by its axes or its spacing."""

from collections.abc import Sequence
from math import prod
from xml.etree.ElementTree import Element

import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.vtk_cells import grid_points
from fem2relu.io.formats.xdmf_arrays import child_arrays
from fem2relu.io.formats.xdmf_document import XdmfDocument, option

#: The geometry types that list points, with the number of coordinates in each of their arrays.
_COLUMNS_PER_ARRAY = {"x": 1, "xy": 2, "xyz": 3, "x_y": 1, "x_y_z": 1}


def _type_of(geometry: Element) -> str:
    return option(geometry, "GeometryType", "Type", default="xyz")


def listed_points(document: XdmfDocument, geometry: Element) -> Stored:
    """(points, d): the points of a geometry that lists them."""
    if _type_of(geometry) not in _COLUMNS_PER_ARRAY:
        raise FileError(
            f"a geometry of the type {_type_of(geometry)!r} is not read. In ParaView, save the data as .vtu."
        )
    width = _COLUMNS_PER_ARRAY[_type_of(geometry)]
    arrays = child_arrays(document, geometry)
    # Points in the plane are often written under the default type.
    if width > 1 and arrays[0].ndim > 1 and len(arrays[0]) > 1 and arrays[0].shape[-1] in (2, 3):
        width = arrays[0].shape[-1]
    points = np.hstack([array.reshape(-1, width) for array in arrays])
    origin = np.array(geometry.get("Origin", "").split(), float)
    return points + origin[: points.shape[1]] if origin.any() else points


def points_of_grid(document: XdmfDocument, geometry: Element, shape: Sequence[int]) -> Stored:
    """(points, d): the points of a grid that has `shape` of them along x, y and z. x runs fastest."""
    if _type_of(geometry) in ("origin_dxdy", "origin_dxdydz"):
        # Like the dimensions of the topology, the origin and the spacing have x last.
        origin, spacing = (array.ravel()[::-1].astype(float) for array in child_arrays(document, geometry))
        points = grid_points(*(origin[axis] + spacing[axis] * np.arange(count) for axis, count in enumerate(shape)))
    elif _type_of(geometry) in ("vxvy", "vxvyvz"):
        axes = [array.ravel() for array in child_arrays(document, geometry)]
        if [len(axis) for axis in axes if len(axis) != 1] != [count for count in shape if count != 1]:
            raise ValueError("the coordinates of a grid do not fit its dimensions")
        points = grid_points(*axes)
    else:
        points = listed_points(document, geometry)
    if len(points) != prod(shape):
        raise ValueError(f"a grid of {prod(shape):,} points has {len(points):,}")
    return points
