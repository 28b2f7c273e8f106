"""The one public function for every picture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.mesh import Mesh
from fem2relu.network.network import Network
from fem2relu.plotting.slice_view import SliceLike, SliceView
from fem2relu.plotting.subject import Drawable, ReferenceLike, Subject
from fem2relu.support.checks import one_of
from fem2relu.support.files import PathLike, check_path, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: One curve of a convergence picture: networks, or (sizes, errors).
CurveLike = Sequence[Network] | Sequence[ArrayLike] | ArrayLike

#: The options that each kind of picture takes.
KINDS = {
    "field": ("component", "slice", "box"),
    "error": ("reference", "component", "slice"),
    "mesh": ("slice", "box"),
    "degrees": ("slice", "box"),
    "regions": ("component", "slice", "box"),
    "hat": ("node", "slice"),
    "sparsity": (),
    "convergence": ("reference", "norm", "slopes"),
}
SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
#: At this resolution a panel has about one dot for each pixel that was sampled.
DPI = 150
# Publishers refuse the fonts of Type 3 that matplotlib puts into a PDF file by default. Type 42 is TrueType.
_PDF_FONT_TYPE = 42


def plot(
    subject: Drawable | CurveLike | Mapping[str, CurveLike],
    kind: str | None = None,
    *,
    path: PathLike | None = None,
    reference: ReferenceLike | None = None,
    component: int | str | None = None,
    node: int | None = None,
    slice: SliceLike = None,
    box: ArrayLike | None = None,
    norm: str | None = None,
    slopes: ArrayLike | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw a network, a function or a mesh, into `ax` or a new figure, and write that to `path` if one is given.

    `kind` is "field", "error" (against `reference`), "mesh", "degrees", "hat" (of `node`), "regions", "sparsity" or
    "convergence". By default it follows from the other arguments. A `slice` such as "z=0.5" picks a plane or a line,
    and a `box` a part of the domain. Surfaces and lines in space are drawn whole.

    Convergence is that of a list of networks, or of a mapping from labels to such lists or to (sizes, errors). It is
    measured in `norm`, beside lines of these `slopes`.
    """
    # matplotlib is slow to load, so only a call of this function loads it.
    from matplotlib import rc_context

    from fem2relu.plotting import convergence, degrees, fields, meshes, regions, sparsity
    from fem2relu.plotting.canvas import Canvas
    from fem2relu.plotting.shells import ShellView

    options: dict[str, object] = {"reference": reference, "component": component, "node": node, "slice": slice}
    options |= {"box": box, "norm": norm, "slopes": slopes}
    given_options = [name for name, value in options.items() if value is not None]
    if kind is None:
        kind = _default_kind(subject, given_options)
    _check_kind(kind, given_options)
    if path is not None:
        _check_path(path)

    canvas = Canvas(ax, shown=path is None)
    if kind == "convergence":
        convergence.draw_convergence(canvas, subject, reference, norm, slopes)
    elif kind == "sparsity":
        sparsity.draw_sparsity(canvas, subject)
    elif kind == "hat":
        fields.draw_hat(canvas, Subject.of(subject), node, slice)
    elif kind == "regions":
        regions.draw_regions(canvas, SliceView.of(Subject.of(subject).within(box), slice), component)
    elif kind == "degrees":
        degrees.draw_degrees(canvas, SliceView.of(Subject.of(subject).within(box), slice), magnify=box is None)
    else:
        drawn = Subject.of(subject).within(box)
        view = ShellView(drawn, slice) if drawn.shells else SliceView.of(drawn, slice)
        if kind == "mesh":
            meshes.draw_mesh(canvas, view)
        elif kind == "error":
            fields.draw_error(canvas, view, component, reference)
        else:
            fields.draw_field(canvas, view, component)

    if path is not None:
        file_format = Path(path).suffix.removeprefix(".")
        with replacing(path) as scratch, rc_context({"pdf.fonttype": _PDF_FONT_TYPE}):
            canvas.figure.savefig(scratch, format=file_format, dpi=DPI, bbox_inches="tight")
    return canvas.figure


def _check_path(path: PathLike) -> None:
    check_path(path)
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name of a picture must end in one of {', '.join(SUFFIXES)}.")


def _default_kind(subject: object, given_options: Sequence[str]) -> str:
    """The kind of picture that the subject and the options call for."""
    if isinstance(subject, list | tuple | Mapping):
        return "convergence"
    if "node" in given_options:
        return "hat"
    if "reference" in given_options:
        return "error"
    return "mesh" if isinstance(subject, Mesh | CellMesh) else "field"


def _check_kind(kind: str, given_options: Sequence[str]) -> None:
    """Refuse an unknown kind, and an option that this kind would ignore."""
    try:
        one_of(kind, "picture", KINDS)
    except InputError as error:
        # The likely slip is plot(net, "u.png").
        raise InputError(f"{error} Give a file as path=.") from None
    for name in given_options:
        if name not in KINDS[kind]:
            raise InputError(f'The picture "{kind}" takes no {name}. Leave it out, or choose another kind.')
