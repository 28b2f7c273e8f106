/* ---- Which points are in the mesh ----
 *
 * A point may be off the mesh by its slack along each axis, which follows from the precision of the mesh's own file.
 */

/* The facets of the boundary: a box around each, and its cell. */
typedef struct {
    const BoxLists *lists;
    const double *boxes;
    const int32_t *cells;
} WallSearch;

/* The curved sides of pieces. Each is a plane plus a polynomial of the piece's local coordinates. */
typedef struct {
    const int32_t *of_pieces;
    int of_pieces_columns;
    /* For each piece: a point, and the rows of the matrix that gives local coordinates. */
    const double *frames;
    int frames_columns;
    const double *planes;
    /* [sides][terms] and [axes][terms] */
    const double *factors;
    const int32_t *exponents;
    int factors_columns;
} SideSearch;

/* Cells of any shape, as pieces with convex hulls. */
typedef struct {
    const BoxLists *lists;
    const double *hulls;
    int hulls_columns;
    const SideSearch *curved;
    double most_reach;
} PieceSearch;

typedef struct {
    const Locator *locator;
    const WallSearch *walls;
    const PieceSearch *pieces;
    const double *extents;
    double finest;
} InsideTables;

typedef struct {
    const InsideTables *charts;
    int charts_count;
} ChartOutlines;

static const ChartOutlines outlines;

INLINE double magnitude(double t)
{
    return t < 0 ? -t : t;
}

INLINE double slack(const InsideTables *outline, int j, const double *y)
{
    double size = magnitude(y[j]);
    return ROUNDINGS_OFF * outline->finest * (size > outline->extents[j] ? size : outline->extents[j]);
}

INLINE int is_near_wall(const InsideTables *outline, int m, const double *y)
{
    const int32_t *facets;
    for (int i = 0, count = list_at(outline->walls->lists, m, y, &facets); i < count; i++) {
        const double *box = outline->walls->boxes + (size_t)facets[i] * 2 * m;
        const double *map = map_of(outline->locator->cells->walk, outline->walls->cells[facets[i]], m);
        int is_near = 1;
        for (int j = 0; j < m; j++)
            is_near &= box[j] <= y[j] + slack(outline, j, y) && y[j] - slack(outline, j, y) <= box[m + j];
        for (int k = 0; k <= m; k++) {
            double allowed = 0;
            for (int j = 0; j < m; j++)
                allowed += magnitude(map[k * m + j]) * slack(outline, j, y);
            is_near &= coordinate(map, k, m, y) >= -allowed;
        }
        if (is_near)
            return 1;
    }
    return 0;
}

/* The greatest height of y above a curved side of a piece, or 0. */
INLINE double above_curved_sides(const SideSearch *curved, int32_t piece, int m, const double *y)
{
    const double *frame = curved->frames + (size_t)piece * curved->frames_columns;
    int axes = curved->frames_columns / m - 1;
    int terms = curved->factors_columns;
    double local[MOST_DIM];
    double highest = 0;
    for (int axis = 0; axis < axes; axis++)
        local[axis] = rise(frame + (1 + axis) * m, frame, m, y);
    for (int i = 0; i < curved->of_pieces_columns; i++) {
        size_t side = (size_t)curved->of_pieces[(size_t)piece * curved->of_pieces_columns + i];
        const double *plane = curved->planes + side * (m + 1);
        double higher_terms = 0;
        for (int term = 0; term < terms; term++) {
            double product = curved->factors[side * terms + term];
            for (int axis = 0; axis < axes && product != 0; axis++)
                for (int power = 0; power < curved->exponents[axis * terms + term]; power++)
                    product *= local[axis];
            higher_terms += product;
        }
        double height = rise(plane, frame, m, y) + plane[m] + higher_terms;
        highest = height > highest ? height : highest;
    }
    return highest;
}

/* Whether a height is at most the length of the slack. In units of the most reach, squares stay in range. */
INLINE int is_within_reach(const InsideTables *outline, double height, int m, const double *y)
{
    double squared_reach = 0;
    for (int j = 0; j < m; j++) {
        double share = slack(outline, j, y) / outline->pieces->most_reach;
        squared_reach += share * share;
    }
    height = clipped(height / outline->pieces->most_reach, 0, 2);
    return height * height <= clipped(squared_reach, 0, 1);
}

INLINE int is_in_pieces(const InsideTables *outline, int m, const double *y)
{
    const PieceSearch *search = outline->pieces;
    const int32_t *pieces;
    for (int i = 0, count = list_at(search->lists, m, y, &pieces); i < count; i++) {
        const double *hull = search->hulls + (size_t)pieces[i] * search->hulls_columns;
        double highest = 0;
        for (const double *plane = hull + m; plane < hull + search->hulls_columns; plane += m + 1) {
            double height = rise(plane, hull, m, y) + plane[m];
            highest = height > highest ? height : highest;
        }
        if (!is_within_reach(outline, highest, m, y))
            continue;
        if (!search->curved || is_within_reach(outline, above_curved_sides(search->curved, pieces[i], m, y), m, y))
            return 1;
    }
    return 0;
}

/* Whether a chart contains x, which lies in this cell of its mesh or its margin. */
INLINE int contains(const InsideTables *outline, const double *x, int32_t cell)
{
    double y[MOST_DIM];
    int m = DIM(outline->locator);
    in_mesh(outline->locator, x, y);
    if (outline->pieces)
        return is_in_pieces(outline, m, y);
    if (cell < outline->locator->cells->num_mesh_cells)
        return cell != NO_CELL;
    return outline->walls && is_near_wall(outline, m, y);
}

static void compute_flags(size_t n, const double *x, unsigned char *inside)
{
    int32_t cells[BLOCK];
    for (size_t i = 0; i < n; i++)
        inside[i] = nan_unless_finite(x + i * INPUTS) == 0;
    for (int c = 0; c < outlines.charts_count; c++)
        for (size_t start = 0; start < n; start += BLOCK) {
            int count = n - start < BLOCK ? (int)(n - start) : BLOCK;
            find_cells(outlines.charts[c].locator, count, x + start * INPUTS, cells);
            for (int i = 0; i < count; i++)
                inside[start + i] &= contains(&outlines.charts[c], x + (start + i) * INPUTS, cells[i]);
        }
}
