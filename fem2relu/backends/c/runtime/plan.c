/* ---- From points to outputs ---- */

typedef struct {
    const Locator *locator;
    /* What the locator's numbers are raised by to give those of the neurons' regions. */
    int first_cell;
    int first_overlap;
} PlanChart;

typedef struct {
    const PlanChart *charts;
    int charts_count;
    const NeuronStage *stages;
    int stages_count;
    /* If the network is affine in each cell: the pieces of its outputs. */
    const double *pieces;
    const int8_t *cell_palettes;
    const int8_t *overlap_palettes;
} StagedPlan;

static const StagedPlan network;

enum { NO_OVERLAP = 0, SEVERAL_OVERLAPS = -1 };

/* C has no empty arrays. */
enum { CHART_ROOM = CHARTS ? CHARTS : 1 };

typedef struct {
    const double *x;
    double *result;
    int32_t cells[CHART_ROOM];
    /* The one collar box or tent that holds it, or NO_OVERLAP or SEVERAL_OVERLAPS. */
    int32_t overlap;
} Point;

typedef struct {
    /* With a span of 1, it gives values. Else it gives the derivatives along span - 1 axes from this one on. */
    int first_axis;
    /* Points wait for others of their palette, so that a batch needs few shared neurons. */
    int num_waiting[QUEUES];
    Point waiting[QUEUES][LANES];
    /* The results of the points in the batch. */
    int num_points;
    double *results[LANES];
    Batch batch;
} Job;

/* Fill in what is the same for all points: the constant 1, and the derivatives of the inputs. */
INLINE void start_job(Job *job, int span, int first_axis)
{
    job->first_axis = first_axis;
    job->num_points = job->batch.num_pairs = 0;
    job->batch.palettes = 0;
    job->batch.earlier_palettes = -1;
    for (int queue = 0; queue < QUEUES; queue++)
        job->num_waiting[queue] = 0;
    for (int lane = 0; lane < LANES; lane++) {
        job->batch.shared[INPUTS][lane] = lane % span == 0;
        for (int j = 0; j < INPUTS; j++)
            job->batch.shared[j][lane] = lane % span && j == first_axis + lane % span - 1;
    }
}

/* Run the batch, write its results, and empty it. */
INLINE void run_batch(Job *job, int span)
{
    Batch *batch = &job->batch;
    run_stages(network.stages, network.stages_count, span, batch);
    for (int point = 0; point < job->num_points; point++)
        for (int k = 0; k < OUTPUTS; k++) {
            const double *lanes = batch->shared[SHARED_WIDTH - OUTPUTS + k] + point * span;
            if (span == 1)
                job->results[point][k] = lanes[0];
            for (int t = 1; t < span && job->first_axis + t <= INPUTS; t++)
                job->results[point][k * INPUTS + job->first_axis + t - 1] = lanes[t];
        }
    job->num_points = batch->num_pairs = 0;
    batch->earlier_palettes = batch->palettes;
    batch->palettes = 0;
}

/* With a constant span in each branch, the compiler makes quick loops of both. */
OUTLINE void finish_batch(Job *job, int span)
{
    if (job->num_points && span == 1)
        run_batch(job, 1);
    else if (job->num_points)
        run_batch(job, MOST_SPAN);
}

/* Set `cells` to the cell of each chart that holds x. */
OUTLINE void cells_at(const double *x, int32_t *cells)
{
    for (int c = 0; c < network.charts_count; c++)
        find_cells(network.charts[c].locator, 1, x, cells + c);
}

/* Set x to where the neurons are run for a point, and `cells` to those that hold x. For derivatives, it is off their
 * faces. */
INLINE void place_of(const Point *point, int span, double *x, int32_t *cells)
{
    int has_moved = 0;
    for (int j = 0; j < INPUTS; j++)
        x[j] = point->x[j];
    for (int c = 0; c < CHART_ROOM; c++)
        cells[c] = point->cells[c];
    for (int c = 0; c < network.charts_count && span > 1; c++)
        move_inward(network.charts[c].locator, cells[c], x);
    for (int j = 0; j < INPUTS; j++)
        has_moved |= x[j] != point->x[j];
    /* The move into one chart's cell may have left that of another. */
    if (CHARTS > 1 && has_moved)
        cells_at(x, cells);
}

/* Write the collar boxes and tents of all charts that hold x, in these cells, to `regions`. Return their number. */
OUTLINE int overlaps_of(const double *x, const int32_t *cells, int32_t *regions)
{
    int count = 0;
    for (int c = 0; c < network.charts_count; c++)
        for (int found = find_overlaps(network.charts[c].locator, x, cells[c], regions + count); found; found--)
            regions[count++] += network.charts[c].first_overlap;
    return count;
}

INLINE void add_pair(Batch *batch, int owner, int32_t region, int lane)
{
    batch->pairs[batch->num_pairs++] = (Pair){owner, region, lane};
    batch->palettes |= (int64_t)1 << (owner == CELLS ? network.cell_palettes : network.overlap_palettes)[region];
}

/* Add a point to the batch, with a pair for each of its regions. */
INLINE void add_to_batch(Job *job, int span, const Point *point)
{
    Batch *batch = &job->batch;
    int32_t regions[PAIRS_OF_A_POINT];
    double x[INPUTS];
    int32_t cells[CHART_ROOM];
    int count = point->overlap != NO_OVERLAP;
    place_of(point, span, x, cells);
    regions[0] = point->overlap;
    if (point->overlap == SEVERAL_OVERLAPS)
        count = overlaps_of(x, cells, regions);
    if (job->num_points == LANES / span || batch->num_pairs + count + CHARTS > MOST_PAIRS)
        finish_batch(job, span);

    int lane = job->num_points * span;
    int earlier_pairs = batch->num_pairs;
    for (int r = 0; r < count; r++)
        add_pair(batch, OVERLAPS, regions[r], lane);
    for (int c = 0; c < network.charts_count; c++)
        if (cells[c] >= 0)
            add_pair(batch, CELLS, network.charts[c].first_cell + cells[c], lane);
    if (batch->num_pairs == earlier_pairs)
        batch->palettes |= (int64_t)1 << FULL_PALETTE;
    for (int j = 0; j < INPUTS; j++)
        batch->shared[j][lane] = x[j];
    job->results[job->num_points++] = point->result;
}

OUTLINE void empty_queue(Job *job, int span, int queue)
{
    for (int i = 0; i < job->num_waiting[queue]; i++)
        add_to_batch(job, span, &job->waiting[queue][i]);
    job->num_waiting[queue] = 0;
}

/* Find the overlap of a point that has its cells, and let it wait. Each palette has a queue for points in one region,
 * and one for those in several. The last queue is for the full palette. */
OUTLINE void enqueue(Job *job, int span, Point point)
{
    int32_t regions[PAIRS_OF_A_POINT];
    double x[INPUTS];
    int32_t cells[CHART_ROOM];
    place_of(&point, span, x, cells);
    int count = overlaps_of(x, cells, regions);
    point.overlap = count > 1 ? SEVERAL_OVERLAPS : count ? regions[0] : NO_OVERLAP;
    int palette = count ? network.overlap_palettes[regions[0]] : network.cell_palettes[cells[0] + 1];
    int queue = palette == FULL_PALETTE ? QUEUES - 1 : 2 * palette + (count > 1);
    job->waiting[queue][job->num_waiting[queue]++] = point;
    if (job->num_waiting[queue] == LANES)
        empty_queue(job, span, queue);
}

/* Write the values at n points, or some of their derivatives. */
INLINE void run_points(size_t n, const double *x, int span, int first_axis, double *results)
{
    enum { PIECES_ROW = INPUTS + OUTPUTS * (INPUTS + 1) };
    WORKSPACE Job job;
    int32_t cells[CHART_ROOM][BLOCK];
    int per_point = span == 1 ? OUTPUTS : OUTPUTS * INPUTS;
    start_job(&job, span, first_axis);
    for (size_t start = 0; start < n; start += BLOCK) {
        int count = n - start < BLOCK ? (int)(n - start) : BLOCK;
        for (int c = 0; c < network.charts_count; c++)
            find_cells(network.charts[c].locator, count, x + start * INPUTS, cells[c]);
        for (int i = 0; i < count && network.pieces; i++)
            PREFETCH(network.pieces + (size_t)(cells[0][i] + 1) * PIECES_ROW);
        for (int i = 0; i < count; i++) {
            Point point = {x + (start + i) * INPUTS, results + (start + i) * per_point, {NO_CELL}, NO_OVERLAP};
            double mark = nan_unless_finite(point.x);
            if (mark != 0) {
                for (int k = 0; k < per_point; k++)
                    point.result[k] = mark;
            } else if (network.pieces && cells[0][i] >= 0) {
                const double *row = network.pieces + (size_t)(cells[0][i] + 1) * PIECES_ROW;
                /* Slope k comes after the point, and after the values of k / INPUTS + 1 outputs. */
                for (int k = 0; k < per_point; k++)
                    point.result[k] = span == 1 ? piece_value(row, k, point.x) : row[INPUTS + 1 + k + k / INPUTS];
            } else {
                for (int c = 0; c < network.charts_count; c++)
                    point.cells[c] = cells[c][i];
                enqueue(&job, span, point);
            }
        }
    }
    for (int queue = 0; queue < QUEUES; queue++)
        if (job.num_waiting[queue])
            empty_queue(&job, span, queue);
    finish_batch(&job, span);
}

static void compute_values(size_t n, const double *x, double *y)
{
    run_points(n, x, 1, 0, y);
}

static void compute_gradients(size_t n, const double *x, double *dy)
{
    for (int first_axis = 0; first_axis < INPUTS; first_axis += MOST_SPAN - 1)
        run_points(n, x, MOST_SPAN, first_axis, dy);
}
