"""The constructions of hidden layers that compute the hats of a mesh."""
