import pickle

import pytest

from fem2relu import errors

KINDS = [kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, errors.Fem2ReluError)]


@pytest.mark.parametrize("kind", KINDS)
def test_a_refusal_comes_back_whole_from_a_worker_process(kind):
    error = kind("Writing ONNX", "onnx") if kind is errors.MissingExtraError else kind("A message.")
    returned = pickle.loads(pickle.dumps(error))
    assert type(returned) is kind
    assert str(returned) == str(error)
