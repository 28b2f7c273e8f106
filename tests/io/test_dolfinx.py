"""What DOLFINx writes from two processes. dolfinx/write_files.py makes the files."""

from pathlib import Path

import numpy as np
import pytest

import fem2relu as f2r

FILES = Path(__file__).parent / "dolfinx"


@pytest.mark.parametrize(
    ("name", "degree", "offset", "tolerance"),
    [
        ("interval_p12.pvd", 12, 0, 1e-13),
        ("square_dg3_single.pvd", 3, 0, 1e-6),
        ("far_cube_p4_single.pvd", 4, 100, 1e-4),
        ("square_q4.pvd", 4, 0, 1e-13),
        ("square_gauss2.pvd", 2, 0, 1e-13),
        ("square_p1_single.xdmf", 1, 0, 1e-6),
    ],
)
def test_a_polynomial_is_read_at_its_degree(name, degree, offset, tolerance):
    u = f2r.read_function(FILES / name)
    x = np.random.default_rng(0).uniform(0.001, 0.999, (200, u.mesh.dim))
    exact = (0.2 + x @ [0.5, -0.7, 0.3][: u.mesh.dim]) ** degree
    x[:, 0] += offset
    assert u.degree == degree
    assert abs(u(x) - exact).max() < tolerance
    assert "gauss" in name or u.mesh.origin.precision == np.finfo(np.float32 if "single" in name else float).eps


def test_mesh_tags_keep_their_number():
    mesh = f2r.read_mesh(FILES / "square_p1_single.xdmf")
    assert mesh.points[mesh.boundary(7), 0].tolist() == [[0, 0], [0, 0]]
