"""Bounds on a ReLU network from its layers alone, by cutting space into pieces on which the network is simple.

| file | job |
| --- | --- |
| `driver`, `restriction`, `networks` | `prove` and `restrict`, and the networks that they take |
| `target` | a field as polynomials on simplices |
| `search` | rounds of ever tighter bounds, within a limit on time |
| `groups`, `sieve` | halving the set of simplices, and dropping the neurons that are dead on each half |
| `cells` | the search in one simplex |
| `signs` | showing that a term of the output is off, or on, in all of a piece |
| `gates` | showing that most sources of a wide row are zero |
| `maxima` | bounding the parts of a maximum one by one |
| `pieces`, `blame` | the stack of pieces, and cutting one; where to cut |
| `forward`, `backward` | the two bounds on one piece |
| `polynomials` | the field on one piece |
| `graphs`, `double_words` | the network on one piece, with planes of twice the digits |

Soundness rests on the bounds and on the changes to graphs. `blame` and the choices of what to try bear only on time.
"""
