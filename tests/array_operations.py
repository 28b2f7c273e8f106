"""Versions of numpy's array operations that are as strict, or as wasteful, as another library's may be."""

import numpy as np

from fem2relu.network.plan.operations import NumpyOperations


class CheckedOperations(NumpyOperations):
    """Refuses the negative rows that numpy would count from the end."""

    def take(self, table, rows):
        assert rows.dtype == np.int64 and rows.min() >= 0
        return super().take(table, rows)

    def take_columns(self, table, rows):
        assert rows.dtype == np.int64 and rows.min() >= 0
        return super().take_columns(table, rows)


class OnAllRows(CheckedOperations):
    """As a library with fixed shapes."""

    def chosen(self, mask):
        return np.arange(len(mask))

    def where_needed(self, mask, function, arguments, others, cost):
        result = function(*arguments)
        assert (result.shape, result.dtype) == (others.shape, others.dtype)
        return np.where(mask.reshape(-1, *[1] * (others.ndim - 1)), result, others)
