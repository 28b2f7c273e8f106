"""Valid files that are easily misread or refused. faults/expected.tsv says what to ask of each, and the answer."""

import ast
import csv
import re
from pathlib import Path

import numpy as np
import pytest

import fem2relu as f2r

FAULTS = Path(__file__).parent / "faults"
ROWS = list(csv.DictReader((FAULTS / "expected.tsv").read_text(encoding="utf-8").splitlines(), delimiter="\t"))
#: What the error must say, for the files that may be refused.
CAUSES = {
    "same_name_list/same_name_list.pvd": "2 arrays .* 'f'",
    "grdset_cylindrical.bdf": "coordinate system",
    "two_grids.xdmf": "grids",
    "triangle9.msh": "triangle|type 20",
    "lagrange_quad_3x1.vtu": "degree",
}


def check_field(path, row):
    step = ast.literal_eval(row["step"]) if row["step"] else None
    net = f2r.compile(f2r.read_function(path, row["name"] or None, step=step))
    points = np.array([point.split() for point in row["points"].split(";")], float)
    right = np.array([eval(row["right"], dict(zip("xyz", point, strict=False))) for point in points])
    values = net.forward(points).reshape(right.shape)
    assert abs(values - right).max() <= float(row["tol"]) * abs(right).max()


def check_mesh(path, row):
    mesh = f2r.read_mesh(path, split=True)
    if row["ask"] == "lowest corner":
        found = mesh.points.min(axis=0)
    elif row["ask"] == "boundary":
        corners = mesh.points[mesh.boundary(row["name"])]
        edges = corners[:, 1:] - corners[:, :1]
        found = np.sqrt(np.linalg.det(edges @ edges.swapaxes(1, 2))).sum() / (mesh.dim - 1)
    else:
        found = mesh.volumes.sum()
    assert found == pytest.approx(ast.literal_eval(row["right"]), rel=float(row["tol"]))


def case(row):
    return pytest.param(row, id=f"{row['file']} {row['ask']} {row['name']}".strip())


@pytest.mark.parametrize("row", [case(row) for row in ROWS])
def test_row(row, capfd):
    path = FAULTS / row["file"]
    try:
        if row["ask"] == "refuse":
            f2r.read_function(path, row["name"])
            pytest.fail("It was not refused.")
        (check_field if row["ask"] == "field" else check_mesh)(path, row)
    except f2r.Fem2ReluError as error:
        if "refuse" not in row["ask"]:
            raise
        message = str(error).removeprefix(str(path))
        assert "damaged" not in message
        assert re.search(CAUSES[row["file"]], message)
    assert capfd.readouterr() == ("", "")
