/* ---- What the header declares ---- */

void ${name}_evaluate(size_t n, const double *x, double *y)
{
    compute_values(n, x, y);
}

void ${name}_gradient(size_t n, const double *x, double *dy)
{
    compute_gradients(n, x, dy);
}

void ${name}_inside(size_t n, const double *x, unsigned char *inside)
{
    compute_flags(n, x, inside);
}

const char *const ${name}_names[OUTPUTS] = {$names};
const char *const ${name}_input_names[INPUTS] = {$input_names};
