"""Functions that pick rows by their contents, under the transforms of torch.func."""

import pytest
import torch
from torch.func import grad, hessian, jacfwd, jacrev, vmap

from fem2relu.backends.pytorch.operations import TorchOperations
from fem2relu.backends.pytorch.pointwise import pointwise

TRANSFORMS = {
    "vmap": lambda f: vmap(lambda x: f(x[None])),
    "jacrev": jacrev,
    "vmap of jacrev": lambda f: vmap(jacrev(lambda x: f(x[None]))),
    "vmap of hessian": lambda f: vmap(hessian(lambda x: f(x[None]))),
    "forward twice": lambda f: vmap(jacfwd(jacfwd(lambda x: f(x[None])))),
    "third order": lambda f: jacrev(jacfwd(grad(lambda x: f(x).square().sum()))),
    "integers": lambda f: vmap(jacfwd(lambda x: x * pointwise(lambda x: (x > 0).long(), x[None], 3))),
}


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("fixed_shapes", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms_give_what_they_give_without_picking(transform, fixed_shapes, outputs):
    x = torch.randn(7, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    ops = TorchOperations(x.device, fixed_shapes=fixed_shapes)

    def wave(x):
        return (x.prod(1, keepdim=True) * torch.arange(1, outputs + 1)).sin()

    def picking(x):
        return ops.where_needed(x[:, 0] > 0, wave, [x], x[:, :1].expand(-1, outputs), 1)

    found = TRANSFORMS[transform](lambda x: pointwise(picking, x, 3))(x)
    expected = TRANSFORMS[transform](lambda x: torch.where(x[:, :1] > 0, wave(x), x[:, :1]))(x)
    torch.testing.assert_close(found, expected, rtol=1e-12, atol=1e-12)
