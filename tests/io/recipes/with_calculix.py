"""Writes the files calculix_* with CalculiX 2.23, whose ccx must be on the path.

A block of a hexahedron and two wedges, all quadratic, fills [0, 2] × [0, 1] × [0, 1]. It is bent by prescribing
u = t (2 x y, −x² − ν (y² − z²), −2 ν y z) / 3000 on its ends, at the times t = 1 and 2. So SXX = 2 E t y / 3000.
The plate [0, 2] × [0, 1], of a quad and two triangles, has the temperature 1 + x / 3.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HERE = Path(__file__).parent
NU = 0.3
MATERIALS = "".join(
    f"*MATERIAL, NAME={name}\n*ELASTIC\n210000, {NU}\n*CONDUCTIVITY\n1\n"
    f"*SOLID SECTION, ELSET={name}, MATERIAL={name}\n1\n"
    for name in ("STEEL", "IRON")
)
BASES = {
    "STEEL": [[(0, 0), (1, 0), (1, 1), (0, 1)]],
    "IRON": [[(1, 0), (2, 0), (2, 1)], [(1, 0), (2, 1), (1, 1)]],
}


def mesh_cards(element_types, is_solid):
    """The nodes by their places, and the cards of the mesh."""
    nodes, cards, number = {}, "", 0
    for (name, bases), element_type in zip(BASES.items(), element_types, strict=True):
        cards += f"*ELEMENT, TYPE={element_type}, ELSET={name}\n"
        for base in bases:
            layers = [np.array([(*corner, z) for corner in base], float) for z in range(1 + is_solid)]
            middles = [(layer + np.roll(layer, -1, axis=0)) / 2 for layer in layers]
            places = np.vstack(layers + middles + [np.mean(layers, axis=0)] * is_solid)
            number += 1
            row = [number, *(nodes.setdefault(tuple(place), 10 + len(nodes)) for place in places.tolist())]
            cards += ",\n".join(", ".join(map(str, row[i : i + 16])) for i in range(0, len(row), 16)) + "\n"
    return nodes, "*NODE, NSET=ALL\n" + "".join(f"{n}, {x}, {y}, {z}\n" for (x, y, z), n in nodes.items()) + cards


def run(name, deck):
    with TemporaryDirectory() as folder:
        Path(folder, "job.inp").write_text(deck)
        subprocess.run(["ccx", "job"], cwd=folder, check=True, capture_output=True)
        (HERE / f"{name}.frd").write_bytes(Path(folder, "job.frd").read_bytes())


def bending(output):
    nodes, deck = mesh_cards(("C3D20", "C3D15"), is_solid=True)
    deck += MATERIALS
    for t in (1, 2):
        deck += "*STEP\n*STATIC\n*BOUNDARY\n"
        for (x, y, z), node in nodes.items():
            u = t * np.array([2 * x * y, -(x**2) - NU * (y**2 - z**2), -2 * NU * y * z]) / 3000
            deck += "".join(f"{node}, {i}, {i}, {value:.12e}\n" for i, value in enumerate(u, 1) if x in (0, 2))
        deck += f"{output}*END STEP\n"
    return deck


run("calculix_text", bending("*NODE FILE\nU\n*EL FILE\nS\n"))
run("calculix_binary", bending("*NODE OUTPUT\nU\n*ELEMENT OUTPUT\nS\n"))
nodes, plate = mesh_cards(("CPS8", "CPS6"), is_solid=False)
plate += MATERIALS + "*INITIAL CONDITIONS, TYPE=TEMPERATURE\nALL, 0\n*STEP\n*HEAT TRANSFER, STEADY STATE\n*BOUNDARY\n"
plate += "".join(f"{node}, 11, 11, {1 + x / 3:.12f}\n" for (x, _, _), node in nodes.items() if x in (0, 2))
run("calculix_plate", plate + "*NODE FILE, OUTPUT=2D\nNT\n*END STEP\n")
