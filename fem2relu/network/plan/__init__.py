"""The evaluation plan: a network as plain arrays, and one program that runs them in any array library.

- `tables` has the arrays, and `derivation` makes them from the weights and the index;
- `relabelling` narrows those that the points in cells need;
- `program` evaluates them, after `location` has found each point's index regions;
- `operations` lists what the program asks of an array library. torch, JAX and ONNX each supply that.

See "The evaluation plan" in docs/architecture.md.
"""
