/* ---- The layers, as full matrices ---- */

typedef struct {
    int inputs;
    /* The neurons, filled up to a multiple of LANES. */
    int width;
    int kind;
    int order;
    /* [inputs][width] and [width] */
    const real *weights;
    const real *bias;
} DenseLayer;

typedef struct {
    const DenseLayer *layers;
    int layers_count;
} DenseLayers;

static const DenseLayers network;

/* Add weights * source to target. Most neurons are zero at any one point, and their rows are skipped. */
INLINE void add_product(const DenseLayer *layer, const real *restrict source, real *restrict target)
{
    for (int j = 0; j < layer->inputs; j++) {
        const real *restrict row = layer->weights + (size_t)j * layer->width;
        real factor = source[j];
        if (factor != 0)
            for (int start = 0; start < layer->width; start += LANES)
                EACH_LANE
                    target[start + lane] += factor * row[start + lane];
    }
}

/* Set `result` to the outputs at one point, or with `tangents` = INPUTS to their derivatives. */
INLINE void run_layers(const double *x, int tangents, double *result)
{
    /* Two layers in turn: their values, and then their derivatives along each axis. */
    WORKSPACE real layers[2][1 + INPUTS][WIDEST];
    real (*source)[WIDEST] = layers[0];
    for (int j = 0; j < INPUTS; j++) {
        source[0][j] = (real)x[j];
        for (int t = 0; t < tangents; t++)
            source[1 + t][j] = j == t;
    }
    for (int number = 0; number < network.layers_count; number++) {
        const DenseLayer *layer = &network.layers[number];
        real (*target)[WIDEST] = layers[(number + 1) % 2];
        for (int t = 0; t <= tangents; t++) {
            for (int i = 0; i < layer->width; i++)
                target[t][i] = t ? 0 : layer->bias[i];
            add_product(layer, source[t], target[t]);
        }
        for (int i = 0; i < layer->width; i++) {
            double slope;
            target[0][i] = (real)activation(layer->kind, layer->order, 1, target[0][i], &slope);
            for (int t = 1; t <= tangents; t++)
                target[t][i] *= (real)slope;
        }
        source = target;
    }
    for (int k = 0; k < OUTPUTS; k++)
        for (int t = tangents > 0; t <= tangents; t++)
            *result++ = source[t][k] + nan_unless_finite(x);
}

static void compute_values(size_t n, const double *x, double *y)
{
    for (size_t i = 0; i < n; i++)
        run_layers(x + i * INPUTS, 0, y + i * OUTPUTS);
}

static void compute_gradients(size_t n, const double *x, double *dy)
{
    for (size_t i = 0; i < n; i++)
        run_layers(x + i * INPUTS, INPUTS, dy + i * OUTPUTS * INPUTS);
}
