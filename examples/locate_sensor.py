"""Find where a sensor sits from its reading of temperature and heat flux, by gradient descent through the field."""

from pathlib import Path

import numpy as np
import torch

import fem2relu as f2r

result = f2r.read_function(Path(__file__).parents[1] / "meshes" / "result.vtu", ["T", "flux"])
field = f2r.to_torch(f2r.compile(result))

sensor = np.array([1.07, 0.62])
reading = torch.tensor(result(sensor))


def misfit(x):
    return (field(x) - reading).square().sum(dim=-1)


# The plate has holes, at which a single descent may stall, so a batch starts from all over it.
guesses = torch.tensor(result.mesh.points[result.mesh.cells[::40]].mean(axis=1), requires_grad=True)
optimiser = torch.optim.Adam([guesses], lr=0.03, betas=(0.8, 0.9))
schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.97)
for _ in range(400):
    optimiser.zero_grad()
    misfit(guesses).sum().backward()
    optimiser.step()
    schedule.step()

# A descent may also end in a hole or beside the plate, where no sensor sits.
guesses = guesses[field.contains(guesses)]
best = guesses[misfit(guesses).argmin()].detach().numpy()
print(f"The sensor is at {sensor}; the best of {len(guesses)} descents in the plate ends at {best.round(6)}.")
assert np.linalg.norm(best - sensor) < 1e-5
