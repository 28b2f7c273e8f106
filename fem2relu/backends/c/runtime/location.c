/* ---- Point location ----
 *
 * A point's cell is guessed from a grid, and reached by walking from cell to cell. If the walk fails, a list of all
 * cells near the point decides. Collar boxes and tents are found from such lists too. The mesh has m dimensions, and y
 * is the point in its coordinates.
 */

enum { NO_CELL = -1, ASK_TREE = -2 };

/* A uniform grid. Points outside it are in the further bucket number `size`. */
typedef struct {
    const double *low;
    const double *scale;
    const double *shape;
    const double *strides;
    int size;
} BucketGrid;

/* From node i, y goes to children[i], or to the node after that if it is above plane i. A leaf is its own child. */
typedef struct {
    const double *planes;
    const int32_t *children;
} PlaneTree;

/* A point's bucket is its root in the tree, and its leaf has a list of all boxes that may hold it. */
typedef struct {
    const BucketGrid *grid;
    const PlaneTree *tree;
    const int32_t *starts;
    const int32_t *sizes;
    const int32_t *items;
} BoxLists;

typedef struct {
    /* For each cell: the gradient of each barycentric coordinate, corner 0, and the least coordinate of its points. */
    const double *maps;
    /* The cell across the facet opposite each corner, or the cell itself. */
    const int32_t *neighbours;
    int first_steps;
    int further_steps;
} CellWalk;

typedef struct {
    const BucketGrid *grid;
    const int32_t *of_buckets;
    const PlaneTree *tree;
    const int32_t *of_leaves;
} CellGuesses;

typedef struct {
    const CellWalk *walk;
    const CellGuesses *guesses;
    const BoxLists *lists;
    /* For each cell: how far rounding can move each coordinate. */
    const double *allowances;
    /* For each cell: its centre less corner 0, and how far inside a point must lie for its derivatives. */
    const double *interiors;
    /* The later cells are those of the margin. */
    int num_mesh_cells;
} CellSearch;

typedef struct {
    const BoxLists *lists;
    /* For each box: its lower, then its upper bounds. */
    const double *boxes;
} CollarSearch;

typedef struct {
    const BoxLists *lists;
    /* For each tent: a point, and for each plane its slopes and its value there. */
    const double *hulls;
    int hulls_columns;
    int first;
} TentSearch;

/* y = matrix * x + offset */
typedef struct {
    const double *matrix;
    const double *offset;
    const double *inverse;
    double largest;
} InputMap;

typedef struct {
    int dim;
    const InputMap *embedding;
    /* No region reaches this far. */
    double far;
    const CellSearch *cells;
    const CollarSearch *collars;
    const TentSearch *tents;
} Locator;

/* Set y to the place of x in the mesh. It is finite, whatever x is. */
INLINE void in_mesh(const Locator *locator, const double *x, double *y)
{
    const InputMap *map = locator->embedding;
    for (int j = 0; j < DIM(locator); j++) {
        y[j] = map ? map->offset[j] : x[j];
        for (int i = 0; map && i < INPUTS; i++)
            y[j] += map->matrix[j * INPUTS + i] * clipped(x[i], -map->largest, map->largest);
        y[j] = clipped(y[j], -locator->far, locator->far);
    }
}

INLINE int32_t bucket_at(const BucketGrid *grid, int m, const double *y)
{
    int32_t bucket = 0;
    for (int j = 0; j < m; j++) {
        double position = (y[j] - grid->low[j]) * grid->scale[j];
        if (!(position >= 0 && position < grid->shape[j]))
            return grid->size;
        bucket += (int32_t)position * (int32_t)grid->strides[j];
    }
    return bucket;
}

INLINE int32_t child_at(const PlaneTree *tree, int32_t node, int m, const double *y)
{
    const double *plane = tree->planes + (size_t)node * (m + 1);
    double height = 0;
    for (int j = 0; j < m; j++)
        height += plane[j] * y[j];
    return tree->children[node] + (height > plane[m]);
}

/* Point `items` to the list of all boxes that may hold y, and return its length. */
INLINE int list_at(const BoxLists *lists, int m, const double *y, const int32_t **items)
{
    int32_t node = bucket_at(lists->grid, m, y);
    while (lists->tree->children[node] != node)
        node = child_at(lists->tree, node, m, y);
    *items = lists->items + lists->starts[node];
    return lists->sizes[node];
}

INLINE const double *map_of(const CellWalk *walk, int32_t cell, int m)
{
    return walk->maps + (size_t)cell * ((m + 2) * m + 1);
}

/* The barycentric coordinate k of y. */
INLINE double coordinate(const double *map, int k, int m, const double *y)
{
    return rise(map + k * m, map + (m + 1) * m, m, y) + (k == 0);
}

/* The cell of the list that y lies deepest in, up to rounding. One of the mesh goes before one of the margin. */
OUTLINE int32_t deepest_cell(const Locator *locator, const double *y)
{
    const CellSearch *search = locator->cells;
    const int32_t *cells;
    int m = DIM(locator);
    int count = list_at(search->lists, m, y, &cells);
    int32_t best = NO_CELL;
    double best_depth = -2;
    for (int i = 0; i < count && best_depth < 1; i++) {
        const double *map = map_of(search->walk, cells[i], m);
        double depth = 1;
        if (best != NO_CELL && best < search->num_mesh_cells && cells[i] >= search->num_mesh_cells)
            break;
        for (int k = 0; k <= m && depth >= -1; k++) {
            double own = coordinate(map, k, m, y) / search->allowances[(size_t)cells[i] * (m + 1) + k];
            depth = own < depth ? own : depth;
        }
        if (depth >= -1 && depth > best_depth) {
            best = cells[i];
            best_depth = depth;
        }
    }
    return best;
}

/* Set `cells` to a cell near each point, or to NO_CELL. The points take turns, so their loads from memory overlap. */
INLINE void guess_cells(const CellGuesses *guesses, int m, int count, double (*y)[MOST_DIM], int32_t *cells)
{
    int32_t nodes[BLOCK];
    int asking[BLOCK];
    int num_asking = 0;
    for (int i = 0; i < count; i++) {
        cells[i] = guesses->of_buckets[bucket_at(guesses->grid, m, y[i])];
        nodes[i] = 0;
        asking[num_asking] = i;
        num_asking += cells[i] == ASK_TREE;
    }
    for (int moved = guesses->tree && num_asking; moved;) {
        moved = 0;
        for (int n = 0; n < num_asking; n++) {
            int32_t child = child_at(guesses->tree, nodes[n], m, y[asking[n]]);
            moved |= child != nodes[n];
            nodes[n] = child;
        }
    }
    for (int n = 0; n < num_asking && guesses->tree; n++)
        cells[asking[n]] = guesses->of_leaves[nodes[n]];
}

/* Set `cells` to the cell that holds each of at most BLOCK points, or to NO_CELL. */
INLINE void find_cells(const Locator *locator, int count, const double *x, int32_t *cells)
{
    double y[BLOCK][MOST_DIM];
    int walking[BLOCK];
    int num_walking = 0;
    int m = DIM(locator);
    if (!locator->cells) {
        for (int i = 0; i < count; i++)
            cells[i] = NO_CELL;
        return;
    }
    const CellWalk *walk = locator->cells->walk;
    for (int i = 0; i < count; i++)
        in_mesh(locator, x + i * INPUTS, y[i]);
    guess_cells(locator->cells->guesses, m, count, y, cells);
    for (int i = 0; i < count; i++) {
        walking[num_walking] = i;
        num_walking += cells[i] >= 0;
    }
    for (int step = 0; num_walking && step < walk->first_steps + walk->further_steps; step++) {
        int still_walking = 0;
        for (int n = 0; n < num_walking; n++) {
            PREFETCH(map_of(walk, cells[walking[n]], m));
            PREFETCH(map_of(walk, cells[walking[n]], m) + (m + 2) * m);
            PREFETCH(walk->neighbours + (size_t)cells[walking[n]] * (m + 1));
        }
        for (int n = 0; n < num_walking; n++) {
            int i = walking[n];
            const double *map = map_of(walk, cells[i], m);
            double least = coordinate(map, 0, m, y[i]);
            int corner = 0;
            for (int k = 1; k <= m; k++) {
                double own = coordinate(map, k, m, y[i]);
                corner += (k - corner) * (own < least);
                least = own < least ? own : least;
            }
            /* No branch, since the processor cannot predict who has arrived. */
            int goes_on = !(least >= map[(m + 2) * m]);
            cells[i] += goes_on * (walk->neighbours[(size_t)cells[i] * (m + 1) + corner] - cells[i]);
            walking[still_walking] = i;
            still_walking += goes_on;
        }
        num_walking = still_walking;
    }
    for (int n = 0; n < num_walking; n++)
        cells[walking[n]] = deepest_cell(locator, y[walking[n]]);
}

/* If x lies on or near a face of its cell, move it toward the centre, so that no neuron is at its kink. */
INLINE void move_inward(const Locator *locator, int32_t cell, double *x)
{
    double y[MOST_DIM];
    double missed = 0;
    int m = DIM(locator);
    if (!locator->cells || cell < 0)
        return;
    const double *map = map_of(locator->cells->walk, cell, m);
    const double *interior = locator->cells->interiors + (size_t)cell * (m + 1);
    in_mesh(locator, x, y);
    for (int k = 0; k <= m; k++) {
        double aim = interior[m] + ALLOWANCES_INSIDE * locator->cells->allowances[(size_t)cell * (m + 1) + k];
        if (coordinate(map, k, m, y) < aim && aim > missed)
            missed = aim;
    }
    for (int j = 0; j < m; j++) {
        double step = clipped(missed * (m + 1), 0, 1) * (interior[j] - (y[j] - map[(m + 1) * m + j]));
        for (int i = 0; i < INPUTS; i++)
            x[i] += step * (locator->embedding ? locator->embedding->inverse[i * m + j] : i == j);
    }
}

/* The sum of those planes of a tent that are positive at y. */
INLINE double hull_distance(const double *hull, int columns, int m, const double *y)
{
    double distance = 0;
    for (const double *plane = hull + m; plane < hull + columns; plane += m + 1) {
        double height = rise(plane, hull, m, y) + plane[m];
        distance += height > 0 ? height : 0;
    }
    return distance;
}

/* Write the collar boxes and the tents that hold x to `regions`, and return their number. */
INLINE int find_overlaps(const Locator *locator, const double *x, int32_t cell, int32_t *regions)
{
    const TentSearch *tents = locator->tents;
    const int32_t *items;
    double y[MOST_DIM];
    int m = DIM(locator);
    int found = 0;
    in_mesh(locator, x, y);
    if (locator->collars && cell < 0)
        for (int i = 0, count = list_at(locator->collars->lists, m, y, &items); i < count; i++) {
            const double *box = locator->collars->boxes + (size_t)items[i] * 2 * m;
            int holds = 1;
            for (int j = 0; j < m; j++)
                holds &= (box[j] <= y[j]) & (y[j] <= box[m + j]);
            regions[found] = items[i];
            found += holds;
        }
    if (tents)
        for (int i = 0, count = list_at(tents->lists, m, y, &items); i < count; i++) {
            const double *hull = tents->hulls + (size_t)items[i] * tents->hulls_columns;
            regions[found] = tents->first + items[i];
            found += hull_distance(hull, tents->hulls_columns, m, y) <= SUPPORT;
        }
    return found;
}
