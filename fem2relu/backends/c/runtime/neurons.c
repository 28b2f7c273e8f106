/* ---- The neurons ----
 *
 * Shared neurons are computed for a batch of points at once, in LANES lanes. A point takes `span` of those: one for
 * its value, and one for each tangent, which is the derivative along one axis. The other neurons belong to the regions
 * of the index, such as cells and tents, and are computed for each pair of a point and a region that holds it.
 * A region needs only the shared neurons of its palette.
 */

/* What the neurons of a region read. Region r has the entries from starts[r] up to starts[r + 1]. */
typedef struct {
    int reads_shared;
    const int32_t *starts;
    const int32_t *targets;
    const int32_t *sources;
    const double *weights;
} RegionTerms;

/* What `width` neurons of a region, from `first` on, add to shared ones. */
typedef struct {
    int owner;
    int first;
    int width;
    /* [regions][width]: each neuron's row of the next two, which are [rows][terms]. */
    const int32_t *rows;
    const int32_t *targets;
    const double *weights;
    int terms;
} RegionSums;

/* Neurons that read only earlier ones. They have the places from `first` on, among the shared or a region's own. */
typedef struct {
    int owner;
    int first;
    int width;
    int kind;
    int order;
    const double *steps;
    /* Of shared neurons. Neuron i reads shared ones by the entries from starts[i] up to starts[i + 1]. */
    const double *bias;
    /* For each shared neuron, a bit for each palette that needs it. */
    const int64_t *masks;
    const int32_t *starts;
    const int32_t *sources;
    const double *weights;
    const RegionSums *added;
    int added_count;
    /* Of a region's own: their terms, or their affine pieces. */
    const RegionTerms *own;
    int own_count;
    const double *pieces;
} NeuronStage;

typedef struct {
    int owner;
    int32_t region;
    /* The first lane of its point. */
    int lane;
} Pair;

typedef struct {
    /* The bits of the palettes of its points, and of those of the batch before. Other neurons count as zero. */
    int64_t palettes;
    int64_t earlier_palettes;
    int num_pairs;
    Pair pairs[MOST_PAIRS];
    /* The inputs, the constant 1, the shared neurons and the outputs. */
    double shared[SHARED_WIDTH][LANES];
    /* For each pair, `span` numbers for each neuron. */
    double own[MOST_PAIRS][OWN_WIDTH * MOST_SPAN];
} Batch;

/* Activate z[0], and multiply the tangents after it by the slope. */
INLINE void activate(int kind, int order, double steps, int span, double *z)
{
    double slope;
    z[0] = activation(kind, order, steps, z[0], &slope);
    for (int t = 1; t < span; t++)
        z[t] *= slope;
}

/* The value at x of function i of a row of pieces: a point, and then each function's value there and its slopes. */
INLINE double piece_value(const double *row, int i, const double *x)
{
    const double *piece = row + INPUTS + i * (INPUTS + 1);
    return piece[0] + rise(piece + 1, row, INPUTS, x);
}

INLINE void run_pieces(const NeuronStage *stage, const Pair *pair, int span, Batch *batch, double *values)
{
    const double *row = stage->pieces + (size_t)pair->region * (INPUTS + stage->width * (INPUTS + 1));
    double x[INPUTS];
    for (int j = 0; j < INPUTS; j++)
        x[j] = batch->shared[j][pair->lane];
    for (int i = 0; i < stage->width; i++) {
        values[i * span] = piece_value(row, i, x);
        for (int t = 1; t < span; t++) {
            values[i * span + t] = 0;
            for (int j = 0; j < INPUTS; j++)
                values[i * span + t] += row[INPUTS + i * (INPUTS + 1) + 1 + j] * batch->shared[j][pair->lane + t];
        }
    }
}

INLINE void run_own(const NeuronStage *stage, int number, int span, Batch *batch)
{
    const Pair *pair = &batch->pairs[number];
    double *own = batch->own[number];
    double *values = own + stage->first * span;
    if (stage->pieces) {
        run_pieces(stage, pair, span, batch, values);
        return;
    }
    for (int i = 0; i < stage->width * span; i++)
        values[i] = 0;
    for (int part = 0; part < stage->own_count; part++) {
        const RegionTerms *terms = &stage->own[part];
        const double *read = terms->reads_shared ? &batch->shared[0][0] + pair->lane : own;
        int stride = terms->reads_shared ? LANES : span;
        for (int32_t entry = terms->starts[pair->region]; entry < terms->starts[pair->region + 1]; entry++) {
            const double *source = read + terms->sources[entry] * stride;
            for (int t = 0; t < span; t++)
                values[terms->targets[entry] * span + t] += terms->weights[entry] * source[t];
        }
    }
    for (int i = 0; i < stage->width; i++)
        activate(stage->kind, stage->order, stage->steps ? stage->steps[i] : 1, span, values + i * span);
}

INLINE void add_region_sums(const NeuronStage *stage, const RegionSums *sums, int number, int span, Batch *batch)
{
    const Pair *pair = &batch->pairs[number];
    const double *own = batch->own[number] + sums->first * span;
    for (int i = 0; i < sums->width; i++) {
        size_t start = (size_t)sums->rows[(size_t)pair->region * sums->width + i] * sums->terms;
        for (size_t entry = start; entry < start + sums->terms; entry++) {
            int32_t target = sums->targets[entry];
            if (stage->masks[target] & batch->palettes)
                for (int t = 0; t < span; t++)
                    batch->shared[stage->first + target][pair->lane + t] += sums->weights[entry] * own[i * span + t];
        }
    }
}

/* With a constant `kind`, the compiler makes a loop with no branch of this. */
INLINE void activate_shared(const NeuronStage *stage, int kind, int span, Batch *batch)
{
    for (int i = 0; i < stage->width; i++) {
        double steps = stage->steps ? stage->steps[i] : 1;
        if (stage->masks[i] & batch->palettes)
            for (int lane = 0; lane + span <= LANES; lane += span)
                activate(kind, stage->order, steps, span, batch->shared[stage->first + i] + lane);
    }
}

INLINE void run_shared(const NeuronStage *stage, int span, Batch *batch)
{
    for (int i = 0; i < stage->width; i++) {
        double total[LANES] = {0};
        if (stage->masks[i] & batch->palettes) {
            EACH_LANE
                total[lane] = stage->bias[i] * batch->shared[INPUTS][lane];
            for (int32_t entry = stage->starts[i]; entry < stage->starts[i + 1]; entry++)
                EACH_LANE
                    total[lane] += stage->weights[entry] * batch->shared[stage->sources[entry]][lane];
        } else if (!(stage->masks[i] & batch->earlier_palettes)) {
            continue;
        }
        EACH_LANE
            batch->shared[stage->first + i][lane] = total[lane];
    }
    for (int part = 0; part < stage->added_count; part++)
        for (int number = 0; number < batch->num_pairs; number++)
            if (batch->pairs[number].owner == stage->added[part].owner)
                add_region_sums(stage, &stage->added[part], number, span, batch);
    if (stage->kind == RELU)
        activate_shared(stage, RELU, span, batch);
    else if (stage->kind == EVEN_SQUARE)
        activate_shared(stage, EVEN_SQUARE, span, batch);
    else if (stage->kind != IDENTITY)
        activate_shared(stage, stage->kind, span, batch);
}

/* From the inputs and the pairs of a batch, compute all its neurons. */
INLINE void run_stages(const NeuronStage *stages, int count, int span, Batch *batch)
{
    for (const NeuronStage *stage = stages; stage < stages + count; stage++) {
        if (stage->owner == SHARED)
            run_shared(stage, span, batch);
        else
            for (int number = 0; number < batch->num_pairs; number++)
                if (batch->pairs[number].owner == stage->owner)
                    run_own(stage, number, span, batch);
    }
}
