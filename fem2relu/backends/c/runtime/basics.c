/* ---- Basics ---- */

#include <stdint.h>

#ifdef __FAST_MATH__
#error "This file relies on the rules of floating point. Compile it without -ffast-math."
#endif

#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))
#define PREFETCH(address) __builtin_prefetch(address)
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define INLINE static inline
#define OUTLINE static
#define PREFETCH(address) ((void)0)
#define UNROLLED
#endif

/* Unrolled, such a loop keeps its numbers in SIMD registers. */
#define EACH_LANE UNROLLED for (int lane = 0; lane < LANES; lane++)

/* A workspace lies on the stack, unless it is too large for that of a small thread. */
#if !LARGE_WORKSPACE
#define WORKSPACE
#elif defined(__GNUC__)
#define WORKSPACE static __thread
#elif defined(_MSC_VER)
#define WORKSPACE static __declspec(thread)
#else
#define WORKSPACE static _Thread_local
#endif

#if HAS_SMOOTH_ACTIVATIONS
#include <math.h>
#endif

/* 0 for a finite point, and NaN for any other. */
INLINE double nan_unless_finite(const double *x)
{
    double mark = 0;
    for (int j = 0; j < INPUTS; j++)
        mark += x[j] * 0;
    return mark;
}

INLINE double clipped(double t, double low, double high)
{
    return t > high ? high : t > low ? t : low;
}

/* How much a plane with these m slopes rises from `start` to `end`. */
INLINE double rise(const double *slopes, const double *start, int m, const double *end)
{
    double total = 0;
    for (int j = 0; j < m; j++)
        total += slopes[j] * (end[j] - start[j]);
    return total;
}

/* The broken line through the parabola with this many steps on [0, 1], which goes on as 2t - 1, for t >= 0. */
INLINE double broken_square(double t, double steps, double *slope)
{
    double within = t < 1 ? t : 1;
    double step = 1 / steps;
    double knot = (double)(int64_t)(within * steps) * step;
    *slope = t > 1 ? 2 : t > 0 ? 2 * knot + step : 0;
    return knot * knot + (2 * knot + step) * (within - knot) + 2 * (t - within);
}

/* An activation at z, and its slope there. Only squares have `steps`. */
INLINE double activation(int kind, int order, double steps, double z, double *slope)
{
    double rectified = z > 0 ? z : 0;
    double lower_power = 1;
    switch (kind) {
    case IDENTITY:
        *slope = 1;
        return z;
    case RELU:
        *slope = z > 0;
        return rectified;
    case SQUARE:
        return broken_square(rectified, steps, slope);
    case EVEN_SQUARE:
        rectified = broken_square(z < 0 ? -z : z, steps, slope);
        *slope *= z < 0 ? -1 : 1;
        return rectified;
#if HAS_SMOOTH_ACTIVATIONS
    case TANH:
        z = tanh(z);
        *slope = 1 - z * z;
        return z;
    case SIGMOID:
        z = 1 / (1 + exp(-z));
        *slope = z * (1 - z);
        return z;
    case SOFTPLUS:
        *slope = 1 / (1 + exp(-z));
        return rectified + log1p(exp(-fabs(z)));
    case GELU: {
        double below = erfc(-z / sqrt(2)) / 2;
        *slope = below + z * exp(-z * z / 2) / sqrt(2 * acos(-1));
        return z * below;
    }
    case SIGMOIDAL: {
        double sigmoid = 1 / (1 + exp(-z));
        for (int q = 1; q < order; q++)
            lower_power *= z;
        *slope = lower_power * sigmoid * (order + z * (1 - sigmoid));
        return lower_power * z * sigmoid;
    }
#endif
    default:
        for (int q = 1; q < order; q++)
            lower_power *= rectified;
        *slope = order * lower_power;
        return lower_power * rectified;
    }
}
