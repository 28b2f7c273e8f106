"""A dense network of linear size. Tents that are far apart share their neurons. See docs/mlp.md.

A *pass* cuts space into *boxes*. Its *gates* give the coordinates of x in the one box that holds it. From those, one
full matrix, the *table*, gives each *slot* the planes of one tent of that box. The slots of all passes enter a *pool*,
which halves in each round until one value is left.

`driver` calls the other modules in this order:

- `linear_slots` makes the tents of a continuous field of degree 1, and `fitted_slots` those of any other field, with
  their `box_polynomials`. `slots` says what both provide;
- `packing` deals the tents into passes and boxes, at the least of the `costs`;
- `schedule` says in which layer each pass starts;
- `assembly` builds the `gates` and the table of each pass, and the pool;
- `rounding` runs the result in its own number type.
"""
