"""Elliptic problems and their solvers. Knows no networks.

A solve passes through these modules in order:

    problems        what the user states, with no mesh yet
    equation        the problem on one mesh, with its `materials`, `boundary_conditions` and `point_loads`
    integration     the integrals of its data, however narrow those are
    assembly        the linear system, from `element_terms`, `essential_values`, `supg` and `pressure`
    nullspace       the bodies that are free to move, and whether their loads balance
    linear_solver   sparse LU or multigrid, with the checks that make a solution right or refuse it

`galerkin` drives those and returns a `solution`, which has a `flux`. `locking` and `cross_checks` solve again where
that one is in doubt. `solve` has the public functions. `adaptive` solves on better meshes, and `problem_file` reads a
whole job from TOML.
"""
