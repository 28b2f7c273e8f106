import numpy as np
import pytest


def test_check(report):
    square = report("check meshes/grid.msh")
    assert square["locally_convex"] and square["quality"]["volume"] == pytest.approx(1)
    assert square["quality"]["worst_aspect"] == pytest.approx(np.sqrt(3))
    assert {part["name"] for part in square["boundaries"]} == {"left", "right", "bottom", "top"}
    corner = report("check meshes/lshape.msh")
    assert not corner["locally_convex"] and [0, 0] in [patch["point"] for patch in corner["worst_patches"]]
    assert [(f["name"], f["components"]) for f in report("check meshes/result.vtu")["fields"]] == [
        ("T", 1),
        ("flux", 3),
    ]
