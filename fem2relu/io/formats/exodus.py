"""Exodus II, whose arrays netCDF4 reads. meshio would give the first step, and no side sets or block names."""

from collections.abc import Mapping
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
from netCDF4 import Dataset

from fem2relu.io.contents.fields import FieldSeries, FileContents, Location, Snapshot, distinct_fields
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.declared import check_stored
from fem2relu.io.formats.exodus_mesh import count_of, names_in, read_mesh
from fem2relu.io.formats.netcdf_files import check_not_cut_off, opened
from fem2relu.io.formats.node_sets import with_node_sets_apart
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints

#: The word for each kind of variables in the names of the arrays.
_VARIABLES: dict[Location, str] = {"nodes": "nod", "cells": "elem"}


def read(path: Path) -> FileContents:
    """The mesh with its blocks and sets, and the variables. Their steps are read when they are asked for."""
    check_not_cut_off(path)
    with opened(path) as file:
        check_size(points=count_of(file, "num_nodes"), cells=count_of(file, "num_elem"))
        for array in file.variables.values():
            # Of a variable through time, one step is read.
            shape = array.shape[array.dimensions[:1] == ("time_step",) :]
            check_stored(path, prod(shape) * np.dtype(array.dtype).itemsize)
        check_stored(path, count_of(file, "time_step") * np.dtype(float).itemsize)
        mesh, ids_by_block = read_mesh(file)
        mesh = with_node_sets_apart(mesh)
        times = tuple(np.ma.filled(file["time_whole"][:], np.nan).tolist()) if "time_whole" in file.variables else ()
        names = {
            location: names_in(file, f"name_{word}_var", count_of(file, f"num_{word}_var")) if times else []
            for location, word in _VARIABLES.items()
        }

    def load(name: str, location: Location, variable: int, step: int) -> Snapshot:
        with opened(path) as file:
            if location == "nodes":
                return Snapshot(mesh, {name: _nodal_values(file, variable, step)})
            return Snapshot(mesh, {name: _cell_values(file, variable, step, ids_by_block, mesh.cell_count)})

    named = []
    for location, own_names in names.items():
        for variable, stored_name in enumerate(own_names, 1):
            name = stored_name or f"variable {variable}"
            named.append((name, FieldSeries(1, False, times, partial(load, name, location, variable), location)))
    # Exodus cuts names to 32 characters by default, which can make them equal.
    return FileContents(mesh, distinct_fields(named))


def _nodal_values(file: Dataset, variable: int, step: int) -> Stored:
    """(points,): one step of the nodal variable at a position from 1. Older files pack all variables into one array."""
    if "vals_nod_var" in file.variables:
        return file["vals_nod_var"][step, variable - 1]
    return file[f"vals_nod_var{variable}"][step]


def _cell_values(file: Dataset, variable: int, step: int, ids_by_block: Mapping[int, Ints], cell_count: int) -> Stored:
    """(cell ids,): one step of the element variable at a position from 1. It is masked on the blocks that lack it."""
    names = {position: f"vals_elem_var{variable}eb{position}" for position in ids_by_block}
    arrays = {position: file[name][step] for position, name in names.items() if name in file.variables}
    values = np.ma.masked_array(np.zeros(cell_count, np.result_type(np.float32, *arrays.values())), mask=True)
    for position, array in arrays.items():
        values[ids_by_block[position]] = array
    return values
