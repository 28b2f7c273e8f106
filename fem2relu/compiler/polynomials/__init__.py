"""Functions of degree p: multiplication networks on top of the hats, shared by the whole mesh."""

from typing import Any

import numpy as np

from fem2relu.compiler.hats.assemble import Hats
from fem2relu.compiler.polynomials.design import design
from fem2relu.fem.function import FEFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network


def compile_polynomial(u: FEFunction, hats: Hats, tol: float, norm: str, activation: str) -> Network:
    """A network within `tol` of `u`, each component relative to its own size in `norm`. It records the bound."""
    # Powers of two bring each component to order one without rounding.
    scales = np.ldexp(0.5, np.frexp(abs(u.coefficients).max(axis=0))[1])
    unit, scales = FEFunction.from_coefficients(u.space, u.coefficients / scales), np.atleast_1d(scales)
    head, bounds = design(unit, hats.rounding, tol, norm, exact=activation == "relu2")
    info: dict[str, Any] = {
        "error_budget": ErrorBudget.of(ErrorTerm.of("products", scales * bounds, proved=False), norm=norm),
        "tol": tol,
        "degree": u.degree,
        "scalar": u.values.ndim == 1,
    }
    if head is None:
        return hats.combine(u.values).with_info(reason=f"{hats.info.reason}; the function is really linear", **info)
    layers, tags = head.layers(unit.values.reshape(-1, u.components), scales)
    return hats.attach(layers, *head.owners.live(tags), reason=f"{hats.info.reason}; {head.summary}", **info)
