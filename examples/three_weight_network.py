"""The universal network with three weights, in exact arithmetic, and why it is useless.

Number all polynomials with rational coefficients, and let the activation be polynomial j on [2j, 2j + 1]. Then
x ↦ 1 · ρ(1 · x + 2j) approximates any continuous function on [0, 1], because the bias spells out the polynomial.
"""

from fractions import Fraction
from math import exp, floor, log10

import numpy as np
from numpy.polynomial import Chebyshev

DIGITS = "0123456789abc"
ENCODE, DECODE = str.maketrans("-/,", "abc"), str.maketrans("abc", "-/,")


def number_of(coefficients):
    """The list of coefficients, read as a numeral in base 13."""
    return int(("," + ",".join(map(str, coefficients))).translate(ENCODE), len(DIGITS))


def polynomial(j, t):
    """Polynomial j at t, in the Chebyshev basis of [0, 1]. A number that spells no list is the zero polynomial."""
    text = ""
    while j > 0:
        j, digit = divmod(j, len(DIGITS))
        text = DIGITS[digit] + text
    try:
        coefficients = [Fraction(part) for part in text.translate(DECODE).split(",")[1:]]
    except (ValueError, ZeroDivisionError):
        return 0
    total = 0
    this, following = 1, 2 * t - 1
    for coefficient in coefficients:
        total += coefficient * this
        this, following = following, (4 * t - 2) * following - this
    return total


def rho(x):
    """Continuous and piecewise polynomial: straight lines join each polynomial to the next."""
    j = floor(x / 2)
    t = x - 2 * j
    return polynomial(j, t) if t <= 1 else (2 - t) * polynomial(j, 1) + (t - 1) * polynomial(j + 1, 0)


def bias_for(f, tol):
    """2j, for a polynomial j that is within `tol` of f on a fine grid."""
    x = np.linspace(0, 1, 2001)
    fits = (Chebyshev.interpolate(f, degree, domain=[0, 1]) for degree in range(1, 500))
    fit = next(fit for fit in fits if abs(fit(x) - f(x)).max() <= tol / 2)
    denominator = int(len(fit.coef) / tol) + 1
    return 2 * number_of(Fraction(round(c * denominator), denominator) for c in fit.coef)


f = np.vectorize(lambda x: exp(-x) / (1 + 25 * (2 * x - 1) ** 2))
points = [Fraction(i, 11) for i in range(12)]
print("tolerance  digits of the bias  error    error with the bias one part in 10^16 off")
for tol in 1e-1, 1e-2, 1e-4, 1e-6, 1e-8:
    bias = bias_for(f, tol)
    exact, rounded = (max(abs(rho(x + b) - f(float(x))) for x in points) for b in (bias, bias + bias // 10**16))
    print(f"{tol:9.0e}  {floor(log10(bias)) + 1:18,}  {float(exact):.1e}  {float(rounded):.1e}")
    assert exact <= tol < rounded
