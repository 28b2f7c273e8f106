"""Turn a solver's result into the weights of a plain MLP, and run those with torch alone."""

import subprocess
import sys
from pathlib import Path


def make_weights() -> None:
    """Write the weights, and the file's nodes and values to compare with."""
    import torch

    import fem2relu as f2r

    u = f2r.read_function(Path(__file__).parents[1] / "meshes" / "result.vtu", "T")
    net = f2r.compile(u, construction="mlp")
    print(f"{len(u.mesh.cells):,} cells: {net.num_parameters:,} parameters in {net.num_layers} layers")
    torch.save(f2r.to_torch(net).state_dict(), "T.pt")
    torch.save((torch.tensor(u.mesh.points), torch.tensor(u.values)), "nodes.pt")


def run_weights() -> None:
    """This is all that the user of the weights needs. Their shapes tell the whole architecture."""
    import torch
    from torch import nn

    state = torch.load("T.pt")
    modules = []
    for weight in list(state.values())[::2]:
        modules += [nn.Linear(weight.shape[1], weight.shape[0], dtype=weight.dtype), nn.ReLU()]
    model = nn.Sequential(*modules[:-1])
    model.load_state_dict(state)

    probe = torch.tensor([1.0, 0.25], dtype=torch.float64, requires_grad=True)
    temperature = model(probe)
    temperature.backward()
    print(f"at {probe.tolist()}: T = {temperature.item():.3f}, gradient {probe.grad.numpy().round(3)}")

    nodes, values = torch.load("nodes.pt")
    torch.testing.assert_close(model(nodes)[:, 0], values, rtol=0, atol=1e-9)
    assert "fem2relu" not in sys.modules


if sys.argv[1:] == ["run"]:
    run_weights()
else:
    make_weights()
    subprocess.run([sys.executable, __file__, "run"], check=True)
