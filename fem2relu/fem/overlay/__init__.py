"""A proved bound on the difference of two fields on different meshes.

On the intersection of two simplices the difference is one polynomial, and its Bernstein coefficients enclose it.
`polynomials` brings any field to that form, `clipping` goes through the intersections, and `difference` drives it.
"""

from fem2relu.fem.overlay.difference import Difference, cell_differences, difference, largest_difference
from fem2relu.fem.overlay.polynomials import PolynomialField, cell_polynomials

__all__ = ["Difference", "PolynomialField", "cell_differences", "cell_polynomials", "difference", "largest_difference"]
