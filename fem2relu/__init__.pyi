from . import approximate as approximate
from . import calculus as calculus
from .backends.onnx.export import to_onnx as to_onnx
from .backends.pytorch import to_torch as to_torch
from .backends.storage import load as load
from .backends.storage import save as save
from .compiler.driver import compile as compile
from .compiler.driver import courant as courant
from .compiler.verification import Verification as Verification
from .compiler.verification import verify as verify
from .errors import Fem2ReluError as Fem2ReluError
from .fem.function import FEFunction as FEFunction
from .fem.function import interpolate as interpolate
from .fem.hp import interpolate_hp as interpolate_hp
from .fem.mesh import Mesh as Mesh
from .fem.norms import distance as distance
from .fem.reading import read_function as read_function
from .fem.reading import read_mesh as read_mesh
from .fem.scikit import skfem_basis as skfem_basis
from .network.layers import Layer as Layer
from .network.network import Network as Network
from .pde.adaptive import solve_adaptive as solve_adaptive
from .pde.hp import solve_hp as solve_hp
from .pde.solving import solve as solve
from .pde.solving import solve_elasticity as solve_elasticity

__version__: str
