"""Functions of degree p: multiplication networks on top of the hats, shared by the whole mesh.

The nodes are coloured so that the corners of each cell differ. Φ_a, the sum of the hats of colour a, is then in each
cell the barycentric coordinate of the corner of that colour, or zero. So on the cells around a face, a monomial of its
hats is the same monomial of the colour sums Φ, and all faces with the same colours share one network for it.

`driver` calls the other modules in this order:

- `size_and_rounding` and `norms` measure the function, and what rounding alone does to it;
- `cheapest_degrees` chooses the cheapest degree for each cell;
- `colouring` and `face_groups` sort the faces into groups that share their monomials;
- `monomials`, `product_tree` and `schedule` plan the products, and bound their errors;
- `layers` builds the neurons, and `owners` says in which cells each of them matters.
"""

from fem2relu.compiler.polynomials.driver import PolynomialAttempt

__all__ = ["PolynomialAttempt"]
