#ifndef ${NAME}_H_INCLUDED
#define ${NAME}_H_INCLUDED

#include <stddef.h>

/* The coordinates of a point, and the values there. */
#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs

#ifdef __cplusplus
extern "C" {
#endif

/* Each function takes n points as x[n][INPUTS]. None allocates, and all may be called from several threads at once. */

/* Set y[n][OUTPUTS] to the values. A point that is not finite gives NaN. */
void ${name}_evaluate(size_t n, const double *x, double *y);

/* Set dy[n][OUTPUTS][INPUTS] to the derivatives. On a face or at a node, they are those in one adjacent cell. */
void ${name}_gradient(size_t n, const double *x, double *dy);

/* Set inside[n] to 1 for the points in the mesh, and to 0 for others. Away from the mesh, the values fall to zero. */
void ${name}_inside(size_t n, const double *x, unsigned char *inside);

/* The name of each output in UTF-8, or "" if it has none. */
extern const char *const ${name}_names[${NAME}_OUTPUTS];

/* The name of each input: the coordinates, and then any parameters. */
extern const char *const ${name}_input_names[${NAME}_INPUTS];

#ifdef __cplusplus
}
#endif

#endif
