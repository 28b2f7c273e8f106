"""Running a network on points: the plain pass through every neuron, and the live pass through those that matter.

`plain` is the whole plain pass. The live pass starts in `live`, which locates and sorts the points for `live_kernel`.
That kernel finds a point's live neurons (`live_sets`, `pools`), gives each a slot for its value (`slots`), and runs
their rows of the weights (`live_tables`), in one of the `workspaces`. `slabs` shares the points out among threads.

At degree 1, `pieces` derives each cell's affine function from the live pass, and `piecewise` evaluates those.
`dense` runs an MLP by matrix products.
"""
