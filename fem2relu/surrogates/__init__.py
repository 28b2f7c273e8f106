"""One network of the coordinates and some parameters, from snapshots of a field: u(x, μ) ≈ Σ_k a_k(μ) · u_k(x).

The *modes* u_k lie on the snapshots' mesh, and their *amplitudes* a_k on a mesh of the parameters. The compiler makes
a network of each, and products join the two. `driver` names the stages.
"""
