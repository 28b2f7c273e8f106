"""Bounds on a ReLU network from its layers alone, by cutting space into pieces on which the network is simple.

| file | job |
| --- | --- |
| `driver`, `restriction` | `prove` and `restrict` |
| `target` | a field as polynomials on simplices |
| `search` | rounds of ever tighter bounds, within a limit on time |
| `groups` | halving the set of simplices, and dropping the neurons that are dead on each half |
| `cells` | the search in one simplex |
| `signs` | showing that a term of the output is off, or on, in all of a piece |
| `pieces`, `blame` | the stack of pieces, and cutting one; where to cut |
| `forward`, `backward` | the two bounds on one piece |
| `graphs` | the network on one piece |

Only `forward`, `backward` and the changes to graphs bear on soundness. The rest chooses what to try.
"""
