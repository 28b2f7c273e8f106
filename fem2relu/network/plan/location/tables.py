"""The tables of point location. Arrays are float64 or int64, in C order, and none is empty.

The mesh has dimension m. A point y is the network's input x, embedded in it and clipped as `Locator` says.
"""

from typing import NamedTuple

from fem2relu.support.arrays import Floats, Ints

#: The guess for a bucket that no cell meets, and the cell of a point that lies in none.
NO_CELL = -1
#: The guess for a bucket with so many cells that the tree must choose.
ASK_TREE = -2


class BucketGrid(NamedTuple):
    """A uniform grid. y is at the position p_j = floor((y_j − low_j) · scale_j) along axis j.

    If 0 ≤ p_j < shape_j for all j, its bucket is Σ p_j · strides_j. Otherwise it is the further bucket number `size`.
    """

    #: (m,) each, all as floats.
    low: Floats
    scale: Floats
    shape: Floats
    strides: Floats
    size: int


class PlaneTree(NamedTuple):
    """Binary trees. From node i, y goes to children[i] + 1 if planes[i, :m] · y > planes[i, m], else to children[i].

    A leaf has a plane of zeros, and is its own child. No leaf is more than `depth` steps from its root.
    """

    #: (nodes, m + 1)
    planes: Floats
    #: (nodes,)
    children: Ints
    depth: int


class BoxLists(NamedTuple):
    """For any y, a short rising list that includes all regions that hold it, of one kind: cells, boxes or tents.

    y's bucket is its root in the tree. The list of its leaf i is items[starts[i]:starts[i] + sizes[i]].
    Node `grid.size` is a leaf with an empty list.
    """

    grid: BucketGrid
    tree: PlaneTree
    #: (nodes,) each.
    starts: Ints
    sizes: Ints
    #: It ends in `longest` zeros, so that this many items can be read from any start.
    items: Ints
    #: Few lists are longer than `usual`, and none is longer than `longest`.
    usual: int
    longest: int


class CellWalk(NamedTuple):
    """The cells of the mesh and then of its margin, and how to walk through them.

    In cell c, y has the barycentric coordinates λ_k = [k = 0] + Σ_j maps[c, k·m + j] · (y_j − maps[c, (m + 1)·m + j]).
    A walk ends there if no λ_k is below maps[c, −1]. Otherwise it goes on to neighbours[c, k], for the least λ_k.
    """

    #: (cells, (m + 2)·m + 1): each ∇λ_k, then corner 0, then the floor. That is a rounding below zero in the mesh.
    #: In the margin it is above zero, so that no walk ends there for a point on the boundary of the mesh.
    maps: Floats
    #: (cells, m + 1): the cell across the facet opposite each corner, or the cell itself if there is none.
    neighbours: Ints
    #: All points take the first steps, and those that have not arrived take the further ones. A step tests one cell.
    first_steps: int
    further_steps: int


class CellGuesses(NamedTuple):
    """Where a walk starts."""

    grid: BucketGrid
    #: (grid.size + 1,): a cell near each bucket, or NO_CELL or ASK_TREE.
    of_buckets: Ints
    #: Its root is node 0. None if no bucket asks it.
    tree: PlaneTree | None
    #: (nodes,): a cell near each leaf.
    of_leaves: Ints | None


class CellSearch(NamedTuple):
    """All that is known of the cells.

    If a walk does not arrive, the cells in y's list decide. The *depth* of y in cell c is the least of
    λ_k / allowances[c, k]. Of the cells in which it is at least −1, y gets the deepest of the mesh, or failing that
    the deepest of the margin. Depths above 1 count as 1.
    """

    walk: CellWalk
    guesses: CellGuesses
    lists: BoxLists
    #: (cells, m + 1): how far the rounding of a point, and of the sum for λ_k, can move λ_k.
    allowances: Floats
    #: (cells, m + 1): the centre less corner 0, then the clearance. See `moved_inward`.
    interiors: Floats
    #: The cells from this number on are those of the margin.
    num_mesh_cells: int


class CollarSearch(NamedTuple):
    """The collar boxes."""

    lists: BoxLists
    #: (boxes, 2m): lower, then upper bounds. Both belong to the box.
    boxes: Floats


class TentSearch(NamedTuple):
    """The tents. Tent t holds y if the positive ones among its planes at y add up to at most `SUPPORT`."""

    lists: BoxLists
    #: (tents, m + planes·(m + 1)): the anchor, and for each plane its slopes and then its value at the anchor.
    hulls: Floats
    #: The number of tent 0 among the overlapping regions, which is the number of collar boxes.
    first: int


class InputMap(NamedTuple):
    """y = matrix · x + offset, after x has been clipped to ±`largest` so that nothing overflows."""

    #: (m, d) and (m,)
    matrix: Floats
    offset: Floats
    #: (d, m): the pseudoinverse of the matrix.
    inverse: Floats
    largest: float


class Locator(NamedTuple):
    """The tables for one chart. A part is None if the chart has no such index regions."""

    #: m
    dim: int
    #: None if y is x.
    embedding: InputMap | None
    #: Each y_j is clipped to ±`far`, which is beyond all index regions. So no later product overflows.
    far: float
    cells: CellSearch | None
    collars: CollarSearch | None
    tents: TentSearch | None
    num_cells: int
    has_tents: bool
    #: The number of columns that `overlapping` gives, which is at least 1.
    most_overlaps: int
    #: About how many numbers a point holds in `find_cells`, and in `overlapping`.
    cell_cost: int
    overlap_cost: int
