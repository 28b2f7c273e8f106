"""A network as a JAX function. JAX is optional, so this file imports it late.

`field` has the rules for shapes and types. `operations` runs the evaluation program, and `pointwise` shields it from
the transformations around it, which may know no float64.
"""

from typing import TYPE_CHECKING

import numpy as np

from fem2relu.backends.limits import MAX_BYTES, check_dense_size
from fem2relu.errors import MissingExtraError
from fem2relu.network.network import Network, check_network
from fem2relu.support.checks import positive_number, require_extra

if TYPE_CHECKING:
    from fem2relu.backends.jax_field.field import JaxField

# As in the `jax` extra.
_OLDEST_JAX = (0, 10)


def to_jax(net: Network, *, max_bytes: float = MAX_BYTES) -> "JaxField":
    """A function from points (..., d) to values (...) or (..., k) of their type, with `contains(x)`.

    It computes in float64, whether or not JAX has that enabled, and works under `jit`, `vmap` and all derivatives in
    the points. It is a pytree, so a jitted function can take it as an argument. An MLP runs as matrix products in its
    own `info.dtype`, and is refused if they take more than `max_bytes`.
    """
    check_network(net, "to_jax")
    max_bytes = positive_number(max_bytes, "max_bytes")
    _require_jax()
    from fem2relu.backends.jax_field.field import JaxField

    if net.info.dense:
        check_dense_size(net, np.dtype(net.info.dtype).itemsize, max_bytes)
    return JaxField.of(net)


def _require_jax() -> None:
    """Refuse to go on without JAX, or with one that is too old."""
    require_extra("jax", "Export to JAX")
    import jax

    if jax.__version_info__ < _OLDEST_JAX:
        raise MissingExtraError(f"JAX {jax.__version__} is too old. Export to JAX", "jax")
