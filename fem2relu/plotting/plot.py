"""One entry for every picture."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fem2relu.errors import InputError
from fem2relu.fem.mesh import Mesh
from fem2relu.plotting.subject import Subject
from fem2relu.plotting.view import Slice, View
from fem2relu.support.files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: The options that each kind of picture takes.
KINDS = {
    "field": ("component", "slice"),
    "error": ("reference", "component", "slice"),
    "mesh": ("slice",),
    "hat": ("node", "slice"),
    "sparsity": (),
    "convergence": ("reference",),
}
SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
DPI = 150


def plot(
    subject: Any,
    kind: str | None = None,
    *,
    path: PathLike | None = None,
    reference: Any = None,
    component: int | str | None = None,
    node: int | None = None,
    slice: Slice = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw a network, a function or a mesh, into `ax` or a new figure, and write that to `path` if one is given.

    `kind` is "field", "error" (against `reference`), "mesh", "hat" (of `node`), "sparsity" or "convergence" (of a list
    of networks, or a mapping from labels to such lists or to (sizes, errors)). By default it follows from the other
    arguments. A `slice` such as "z=0.5" picks a plane or a line.
    """
    from fem2relu.plotting import fields, meshes, networks
    from fem2relu.plotting.canvas import Canvas

    options = {"reference": reference, "component": component, "node": node, "slice": slice}
    kind = _checked_kind(subject, kind, [name for name, value in options.items() if value is not None])
    if path is not None and Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name of a picture must end in one of {', '.join(SUFFIXES)}.")
    canvas = Canvas(ax, shown=path is None)
    if kind == "convergence":
        networks.draw_convergence(canvas, subject, reference)
    elif kind == "sparsity":
        networks.draw_sparsity(canvas, subject)
    elif kind == "hat":
        fields.draw_hat(canvas, Subject.of(subject), node, slice)
    elif kind == "mesh":
        meshes.draw_mesh(canvas, View.of(Subject.of(subject), slice))
    elif kind == "error":
        fields.draw_error(canvas, View.of(Subject.of(subject), slice), component, reference)
    else:
        fields.draw_field(canvas, View.of(Subject.of(subject), slice), component)
    figure = canvas.figure.figure
    if path is not None:
        with replacing(path) as scratch:
            figure.savefig(scratch, format=Path(path).suffix[1:], dpi=DPI, bbox_inches="tight")
    return figure


def _checked_kind(subject: object, kind: str | None, given: list[str]) -> str:
    if kind is None:
        if isinstance(subject, list | tuple | Mapping):
            kind = "convergence"
        else:
            plain = "mesh" if isinstance(subject, Mesh) else "field"
            kind = "hat" if "node" in given else "error" if "reference" in given else plain
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"There is no picture {kind!r}. Choose from: {', '.join(KINDS)}. Give a file as path=.")
    if unused := [name for name in given if name not in KINDS[kind]]:
        raise InputError(f'The picture "{kind}" takes no {unused[0]}. Leave it out, or choose another kind.')
    return kind
