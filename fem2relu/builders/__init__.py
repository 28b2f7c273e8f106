"""Ways to write layers: from formulas on vectors of neurons, and from planes that read the input at any depth."""
