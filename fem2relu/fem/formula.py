"""Formulas such as `sin(pi*x)*y^2`, evaluated on arrays of points. A formula cannot run code.

Python parses the text, every node of its syntax tree is checked against a short list, and simpleeval evaluates it:
on points, or in interval arithmetic on boxes.
"""

import ast
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from simpleeval import SimpleEval

from fem2relu.errors import InputError
from fem2relu.fem.intervals import Enclosure, IntervalArithmetic
from fem2relu.support.arrays import Floats
from fem2relu.support.text import suggestion

#: The most characters of a formula, which bounds the time to parse and evaluate it.
MAX_LENGTH = 20_000
#: The most levels of a syntax tree. Evaluation takes a few Python calls for each, and Python allows 1,000 in all.
MAX_DEPTH = 250
# Brackets make a vector or a matrix, and nothing deeper.
_MAX_BRACKETS = 2
# An error quotes at most a line of the formula.
_QUOTED_LENGTH = 80
# Whole numbers from here on are at the end of float64's range, and count as infinite.
_HUGE = 2**1023


class FormulaFunction(NamedTuple):
    """A function that formulas may call."""

    #: numpy's function.
    evaluate: Callable[..., Floats]
    #: None means two or more, which `evaluate` takes in pairs.
    num_arguments: int | None


_UNARY_NAMES = (
    "sin", "cos", "tan", "sinh", "cosh", "tanh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh",
    "asin", "acos", "atan", "asinh", "acosh", "atanh",
    "exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "abs", "sign", "floor", "ceil",
)  # fmt: skip
_BINARY_NAMES = ("atan2", "arctan2", "mod", "pow", "minimum", "maximum")

FUNCTIONS = {
    **{name: FormulaFunction(getattr(np, name), 1) for name in _UNARY_NAMES},
    **{name: FormulaFunction(getattr(np, name), 2) for name in _BINARY_NAMES},
    "ln": FormulaFunction(np.log, 1),
    "hypot": FormulaFunction(np.hypot, None),
    "min": FormulaFunction(np.minimum, None),
    "max": FormulaFunction(np.maximum, None),
    "where": FormulaFunction(np.where, 3),
}
CONSTANTS = {"pi": np.pi, "e": np.e}

_OPERATORS = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: np.logical_not,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.And: np.logical_and, ast.Or: np.logical_or,
}  # fmt: skip
# The nodes that a syntax tree may have besides numbers, names and calls.
_ALLOWED_NODES = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load, *_OPERATORS)

# Python's own ^ binds more loosely than +, so it is replaced before parsing, along with typeset signs.
_SPELLINGS = str.maketrans({"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "π": "pi", "²": "**2", "³": "**3"})


class Formula:
    """A function of the coordinates named by `axes`, or by its letters. Brackets make a vector, `[y, -x]`, or a matrix.

    `constants` gives further names that the text may use.
    """

    def __init__(self, text: str, axes: Sequence[str] = "xyz", constants: Mapping[str, float] | None = None) -> None:
        self.text = text
        self.axes = axes
        self._constants = CONSTANTS | dict(constants or {})
        self._used_names: set[str] = set()
        #: The syntax tree of each entry of the value, in C order.
        self._entries: list[ast.expr] = []
        #: The shape of the value at one point.
        self.shape = self._add_entries(_parse(text), 0)

    @property
    def is_constant(self) -> bool:
        """Whether it uses no coordinate."""
        return self._used_names.isdisjoint(self.axes)

    def __call__(self, points: Floats) -> Floats:
        """(n, *shape): the values at points of shape (n, d). They may be NaN or infinite."""
        coordinates = dict(zip(self.axes, points.T, strict=False))
        evaluator = _TreeEvaluator(self._constants | coordinates, _on_points)
        values = np.empty((len(points), len(self._entries)))
        with np.errstate(all="ignore"):
            for column, entry in enumerate(self._entries):
                values[:, column] = evaluator.eval(self.text, entry)
        return values.reshape(len(points), *self.shape)

    def enclosures(self, low: Floats, high: Floats, span: Floats | float) -> list[Enclosure]:
        """Bounds of each entry on the boxes from `low` to `high` (n, d). `span` is as in `IntervalArithmetic`."""
        coordinates = {
            axis: Enclosure(low_ends, high_ends, np.zeros(()))
            for axis, low_ends, high_ends in zip(self.axes, low.T, high.T, strict=False)
        }
        evaluator = _TreeEvaluator(
            self._constants | coordinates, partial(_on_boxes, IntervalArithmetic(span).functions())
        )
        with np.errstate(all="ignore"):
            return [_as_enclosure(evaluator.eval(self.text, entry)) for entry in self._entries]

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    def _error(self, message: str) -> InputError:
        return _error(self.text, message)

    def _add_entries(self, node: ast.expr, open_brackets: int) -> tuple[int, ...]:
        """Check and list the entries under `node`, and return the shape that they form."""
        if not isinstance(node, ast.List | ast.Tuple) or open_brackets == _MAX_BRACKETS:
            self._check(node, 0)
            self._entries.append(node)
            return ()
        shapes = {self._add_entries(entry, open_brackets + 1) for entry in node.elts}
        if len(shapes) != 1:
            raise self._error("has empty brackets or rows of different lengths.")
        return (len(node.elts), *shapes.pop())

    def _check(self, node: ast.AST, depth: int) -> None:
        """Refuse all under `node` that a formula may not hold. Note the names used, and turn numbers into floats."""
        if depth > MAX_DEPTH:
            raise self._error(f"has more than {MAX_DEPTH} operations in a chain. Group its terms in parentheses.")
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Constant(value=int() | float() as value):
                # As floats, huge powers overflow at once instead of filling the memory.
                node.value = float(value) if abs(value) < _HUGE else np.inf
            case ast.Name(id=name):
                self._require_known(name, [*self.axes, *self._constants], "name")
                self._used_names.add(name)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                self._check_call(name, len(arguments))
                children = list(arguments)
            case _ if not isinstance(node, _ALLOWED_NODES):
                raise self._error("may hold only numbers, names, + - * / ^ %, comparisons and functions such as sin.")
        for child in children:
            self._check(child, depth + 1)

    def _check_call(self, name: str, num_given: int) -> None:
        """Refuse a call of an unknown function, or with the wrong number of arguments."""
        self._require_known(name, list(FUNCTIONS), "function")
        num_wanted = FUNCTIONS[name].num_arguments
        fits = num_given >= 2 if num_wanted is None else num_given == num_wanted
        if not fits:
            raise self._error(f"gives {name} {num_given} arguments, but it takes {num_wanted or '2 or more'}.")

    def _require_known(self, name: str, known: list[str], kind: str) -> None:
        if name not in known:
            hint = suggestion(name, known)
            raise self._error(f"has the unknown {kind} {name!r}.{hint} It may use: {', '.join(known)}.")


def components(data: Any) -> Any:
    """The formulas between the outer brackets, if `data` is such a text, and otherwise `data` itself."""
    if isinstance(data, str) and isinstance(tree := _parse(data), ast.List | ast.Tuple):
        return [ast.get_source_segment(_normalized(data), entry) for entry in tree.elts]
    return data


def names_in(text: str) -> set[str]:
    """Every name in the formula `text`, known or not."""
    return {node.id for node in ast.walk(_parse(text)) if isinstance(node, ast.Name)}


def _normalized(text: str) -> str:
    """`text` in Python's spelling, on one line."""
    return " ".join(text.translate(_SPELLINGS).split())


def _parse(text: str) -> ast.expr:
    """The syntax tree of `text`, whose nodes are yet to be checked."""
    if len(text) > MAX_LENGTH:
        raise _error(text, f"is longer than {MAX_LENGTH:,} characters. Pass a Python function instead.")
    if "#" in text:
        raise _error(text, "holds a #, which is no operator. Leave comments out of it.")
    source = _normalized(text)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is nested too deeply")
        raise _error(text, f"cannot be read: {reason}. Write it like 2*x^2 + sin(pi*x).") from None
    if _has_decimal_comma(source, tree):
        raise _error(text, "is ambiguous. Write a decimal point, 0.5, or brackets for components, [0, 5].")
    return tree


def _has_decimal_comma(source: str, tree: ast.expr) -> bool:
    """Whether a comma of a tuple stands right between two digits, as in 0,5."""
    # The columns of a syntax tree count bytes.
    encoded = source.encode()
    for node in ast.walk(tree):
        if isinstance(node, ast.Tuple):
            for entry in node.elts[1:]:
                if re.match(rb"\d,\d", encoded[entry.col_offset - 2 :]):
                    return True
    return False


def _error(text: str, message: str) -> InputError:
    """An error that quotes the formula `text`, and goes on with `message`."""
    if len(text) > _QUOTED_LENGTH:
        text = text[: _QUOTED_LENGTH - len("...")] + "..."
    return InputError(f"The formula {text!r} {message}")


def _on_points(function: Callable[..., Floats], *arguments: Any) -> Floats:
    """numpy's `function` of numbers or arrays. A condition counts as 1 or 0."""
    return np.asarray(function(*arguments), float)


def _on_boxes(
    counterparts: Mapping[str, Callable[..., Enclosure]], function: Callable[..., Floats], *arguments: Any
) -> Enclosure | Floats:
    """The counterpart in interval arithmetic of numpy's `function`. A function of mere numbers stays a number."""
    if any(isinstance(argument, Enclosure) for argument in arguments):
        return counterparts[function.__name__](*map(_as_enclosure, arguments))
    return _on_points(function, *arguments)


def _as_enclosure(value: Any) -> Enclosure:
    return value if isinstance(value, Enclosure) else Enclosure.exactly(value)


class _TreeEvaluator(SimpleEval):
    """Evaluates syntax trees. Each operation is one of numpy's, carried out by `apply(function, *arguments)`."""

    def __init__(self, names: Mapping[str, object], apply: Callable[..., Any]) -> None:
        self._apply = apply
        functions = {
            name: partial(self._fold if function.num_arguments is None else apply, function.evaluate)
            for name, function in FUNCTIONS.items()
        }
        super().__init__({op: partial(apply, function) for op, function in _OPERATORS.items()}, functions, names)

    def _fold(self, function: Callable[..., Floats], *terms: object) -> Any:
        return reduce(partial(self._apply, function), terms)

    def _eval_compare(self, node: ast.Compare) -> Any:
        """A chain of comparisons, such as 0 < x < 1."""
        terms = [self._eval(term) for term in (node.left, *node.comparators)]
        tests = (self.operators[type(op)](a, b) for op, a, b in zip(node.ops, terms, terms[1:], strict=False))
        return self._fold(np.logical_and, *tests)

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        """A chain of `and`, or of `or`."""
        return reduce(self.operators[type(node.op)], map(self._eval, node.values))

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        """`a if condition else b`."""
        return self._apply(np.where, self._eval(node.test), self._eval(node.body), self._eval(node.orelse))
