"""Elliptic problems and their solvers. Knows no networks.

A solve passes through these modules in order:

    problems        what the user states, with no mesh yet
    equation        the problem on one mesh, with its `materials` and `boundary_conditions`
    assembly        the linear system, by `integration`, with `supg` where convection dominates
    nullspace       whether the solution is unique, and the pure Neumann problem
    linear_solver   sparse LU or multigrid

`solve` drives them. `adaptive` solves again on better meshes, and `problem_file` reads a whole job from TOML.
"""
