"""Formulas such as `sin(pi*x)*y^2`, evaluated on arrays of points. A formula cannot run code."""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from simpleeval import SimpleEval

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats
from fem2relu.support.text import suggestion

MAX_LENGTH = 20_000
MAX_DEPTH = 250

_ONE_ARGUMENT = "sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh asin acos atan asinh acosh"
_ONE_ARGUMENT += " atanh exp expm1 log log2 log10 log1p sqrt cbrt abs sign floor ceil"

#: Each function, with its number of arguments. None means two or more.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    **{name: (getattr(np, name), 1) for name in _ONE_ARGUMENT.split()},
    **{name: (getattr(np, name), 2) for name in ("atan2", "arctan2", "mod", "pow", "minimum", "maximum")},
    "ln": (np.log, 1),
    "hypot": (lambda *terms: reduce(np.hypot, terms), None),
    "min": (lambda *terms: reduce(np.minimum, terms), None),
    "max": (lambda *terms: reduce(np.maximum, terms), None),
    "where": (np.where, 3),
}
CONSTANTS = {"pi": np.pi, "e": np.e}

_OPERATORS = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: lambda a: 1.0 * (a == 0),
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.And: np.logical_and, ast.Or: np.logical_or,
}  # fmt: skip
_NODES = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load, *_OPERATORS)

# Python's own ^ binds more loosely than +, so it is replaced before parsing.
_SPELLINGS = str.maketrans({"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "π": "pi", "²": "**2", "³": "**3"})


class Formula:
    """A function of the coordinates named by `axes`. Brackets make a vector, `[y, -x]`, or a matrix."""

    def __init__(self, text: str, axes: str = "xyz", constants: Mapping[str, float] | None = None) -> None:
        self.text, self.axes = text, axes
        self._constants = CONSTANTS | dict(constants or {})
        self._used: set[str] = set()
        self._entries: list[ast.expr] = []
        self.shape = self._collect(_parse(text))

    @property
    def is_constant(self) -> bool:
        return self._used.isdisjoint(self.axes)

    def __call__(self, points: Floats) -> Floats:
        """(n, *shape): the values at points of shape (n, d). They may be NaN or infinite."""
        evaluator = _Evaluator(self._constants | dict(zip(self.axes, points.T, strict=False)))
        values = np.empty((len(points), len(self._entries)))
        with np.errstate(all="ignore"):
            for column, entry in enumerate(self._entries):
                values[:, column] = evaluator.eval(self.text, entry)
        return values.reshape(len(points), *self.shape)

    def __repr__(self) -> str:
        return f"Formula({self.text!r})"

    def _error(self, message: str) -> InputError:
        return _error(self.text, message)

    def _collect(self, node: ast.expr, depth: int = 0) -> tuple[int, ...]:
        """Check the entries under `node`, keep them, and return their shape."""
        if not isinstance(node, ast.List | ast.Tuple) or depth == 2:
            self._check(node, 0)
            self._entries.append(node)
            return ()
        shapes = {self._collect(entry, depth + 1) for entry in node.elts}
        if len(shapes) != 1:
            raise self._error("has empty brackets or rows of different lengths.")
        return (len(node.elts), *shapes.pop())

    def _check(self, node: ast.AST, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(f"has more than {MAX_DEPTH} operations in a chain. Group its terms in parentheses.")
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Constant(value=int() | float() as value):
                # As floats, huge powers overflow at once instead of filling the memory.
                node.value = float(value) if abs(value) < 2**1023 else np.inf
            case ast.Name(id=name):
                self._require(name, [*self.axes, *self._constants], "name")
                self._used.add(name)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                self._require(name, list(FUNCTIONS), "function")
                count, children = FUNCTIONS[name][1], list(arguments)
                if len(arguments) != (count or max(len(arguments), 2)):
                    raise self._error(f"gives {name} {len(arguments)} arguments, but it takes {count or '2 or more'}.")
            case _ if not isinstance(node, _NODES):
                raise self._error("may hold only numbers, names, + - * / ^ %, comparisons and functions such as sin.")
        for child in children:
            self._check(child, depth + 1)

    def _require(self, name: str, known: list[str], kind: str) -> None:
        if name not in known:
            hint = suggestion(name, known)
            raise self._error(f"has the unknown {kind} {name!r}.{hint} It may use: {', '.join(known)}.")


def components(data: Any) -> Any:
    """The formulas between the outer brackets, if `data` is such a text, and otherwise `data` itself."""
    if isinstance(data, str) and isinstance(tree := _parse(data), ast.List | ast.Tuple):
        return [ast.get_source_segment(_normalized(data), entry) for entry in tree.elts]
    return data


def _normalized(text: str) -> str:
    return " ".join(text.translate(_SPELLINGS).split())


def _parse(text: str) -> ast.expr:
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
    letters = source.encode()
    for row in (node.elts for node in ast.walk(tree) if isinstance(node, ast.Tuple)):
        if any(re.match(rb"\d,\d", letters[entry.col_offset - 2 :]) for entry in row[1:]):
            raise _error(text, "is ambiguous. Write a decimal point, 0.5, or brackets for components, [0, 5].")
    return tree


def _error(text: str, message: str) -> InputError:
    return InputError(f"The formula {text if len(text) <= 80 else text[:77] + '...'!r} {message}")


class _Evaluator(SimpleEval):
    """Conditions work point by point, and count as 1 or 0."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        super().__init__(_OPERATORS, {name: function for name, (function, _) in FUNCTIONS.items()}, names)

    def _eval_compare(self, node: ast.Compare) -> Floats:
        terms = [self._eval(term) for term in (node.left, *node.comparators)]
        tests = (self.operators[type(op)](a, b) for op, a, b in zip(node.ops, terms, terms[1:], strict=False))
        return 1.0 * reduce(np.logical_and, tests)

    def _eval_boolop(self, node: ast.BoolOp) -> Floats:
        return 1.0 * reduce(self.operators[type(node.op)], map(self._eval, node.values))

    def _eval_ifexp(self, node: ast.IfExp) -> Floats:
        return np.where(self._eval(node.test), self._eval(node.body), self._eval(node.orelse))
