"""Which neurons a neuron depends on, read from the weights."""

import numpy as np
from scipy import sparse

from fem2relu.arrays import Ints, Lists
from fem2relu.network.layers import Stack


def ancestors(stack: Stack, roots: Ints, skip: list[int] | None = None) -> Lists:
    """For each root, a place in the stack's last layer, the rising list of that neuron and all that it depends on.

    The first skip[l] neurons of layer l are left out, with whatever only they depend on.
    """
    rows, widths = stack.rows, stack.widths
    front, found = Lists.rows(roots[:, None]), []
    for layer in reversed(range(len(stack.activations))):
        found.append(front.shifted(rows.first[layer]))
        if layer:
            inputs = Lists(rows.indptr, rows.indices).take(found[-1].items)
            inputs = Lists(inputs.starts[front.starts], inputs.items)
            inputs = inputs.where(inputs.items >= skip[layer - 1]) if skip else inputs
            marks = np.ones(len(inputs.items), bool)
            pattern = sparse.csr_array((marks, inputs.items, inputs.starts), shape=(len(roots), widths[layer]))
            pattern.sum_duplicates()
            front = Lists(pattern.indptr.astype(np.int64), pattern.indices.astype(np.int32))
    return Lists.joined(found[::-1])
