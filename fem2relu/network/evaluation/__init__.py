"""Running a network on points: the plain pass through every neuron, and the live pass through those that matter."""
