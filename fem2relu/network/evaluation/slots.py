"""Slots: where the kernels of the live pass keep the values at a point.

An array with a value for every neuron would be as long as the network, and miss the cache at each read. So only the
units that are in use get a *slot*, which is a row of a short array of values:

    ZERO_SLOT, ONE_SLOT, SINK_SLOT, the inputs, the outputs, the live neurons in rising order

Every other neuron has ZERO_SLOT. A row of the weights can then be summed with no test of which inputs are live.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.network.graph import NeuronRows
from fem2relu.network.layers import MAX_COUNT
from fem2relu.support.arrays import Ints
from fem2relu.support.intrinsics import no_unroll, pointer, prefetch
from fem2relu.support.jit import inlined

#: Holds zero. It is read in place of each neuron that is not live.
ZERO_SLOT = 0
#: Holds the factor of each bias: 1 for a value, and 0 for a derivative.
ONE_SLOT = 1
#: Takes the terms of long rows that are not live, and nothing depends on it.
SINK_SLOT = 2
FIRST_INPUT_SLOT = 3

#: Above every neuron's number. It ends the list of live neurons, so a loop over them needs no other test.
END_OF_LIST = MAX_COUNT


class LiveSet(NamedTuple):
    """The live neurons of the points in hand, and the slot of each unit.

    With 2 inputs, 5 hidden neurons of which 1 and 4 are live, and 1 output:

        neurons  [1, 4, END_OF_LIST, ...]
        slot_of  [3, 4,  0, 6, 0, 0, 7,  5]
    """

    #: (capacity,): the live neurons, rising, and then END_OF_LIST.
    neurons: Ints
    #: (capacity,): room for merging lists.
    scratch: Ints
    #: (units,)
    slot_of: Ints
    num_inputs: int
    #: neurons[n] has the slot first_slot + n.
    first_slot: int

    @classmethod
    def of(cls, num_inputs: int, num_neurons: int, num_outputs: int, capacity: int) -> "LiveSet":
        """An empty set, with room for fewer than `capacity` live neurons."""
        first_output = num_inputs + num_neurons
        slot_of = np.zeros(first_output + num_outputs, np.int32)
        slot_of[:num_inputs] = FIRST_INPUT_SLOT + np.arange(num_inputs)
        slot_of[first_output:] = FIRST_INPUT_SLOT + num_inputs + np.arange(num_outputs)
        neurons, scratch = np.empty((2, capacity), np.int32)
        return cls(neurons, scratch, slot_of, num_inputs, FIRST_INPUT_SLOT + num_inputs + num_outputs)

    @property
    def num_slots(self) -> int:
        """How many rows an array of values needs."""
        return self.first_slot + len(self.neurons)


@inlined
def assign_slots(live: LiveSet, count: int, rows: NeuronRows) -> None:
    """End the list after `count` live neurons, give each its slot, and begin to load their rows into the cache."""
    neurons = pointer(live.neurons)
    neurons[count] = END_OF_LIST
    for n in range(count):
        no_unroll()
        neuron = neurons[n]
        pointer(live.slot_of)[live.num_inputs + neuron] = live.first_slot + n
        first_entry = pointer(rows.indptr)[neuron]
        prefetch(pointer(rows.indices), first_entry)
        prefetch(pointer(rows.data), first_entry)
        prefetch(pointer(rows.bias), neuron)


@inlined
def release_slots(live: LiveSet, count: int) -> None:
    """Undo `assign_slots`, so that all neurons read as zero again."""
    for n in range(count):
        no_unroll()
        neuron = pointer(live.neurons)[n]
        pointer(live.slot_of)[live.num_inputs + neuron] = ZERO_SLOT
