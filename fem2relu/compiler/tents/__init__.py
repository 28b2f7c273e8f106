"""Tents: a network for any field that is given cell by cell. The cells need not conform, and the field may jump.

Each cell, or each piece of one, has a polynomial P of its local coordinates, and a distance D that is 0 on the piece
and passes 1 a little outside. The network gives P of the nearest piece. See docs/fields.md.

`driver` calls the other modules in this order:

- `demands` says how exact each cell must be, and how wide its margin;
- `fitting` cuts the cells into `pieces` until their `sides` and their values are polynomials in local `frames`,
  found by `least_squares` or as `quadrics`;
- `products` plans the monomials, which all pieces of one colour share;
- `layers` builds the neurons of each piece, and `selection` those that choose among the colours;
- `budget` adds up the errors.
"""
