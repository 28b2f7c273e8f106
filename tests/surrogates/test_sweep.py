"""Sweeps: where samples are added, and that any executor gives the same file."""

import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import shapes

import fem2relu as f2r
from fem2relu.errors import InputError, LimitError, SolveError
from fem2relu.support.executors import results_in_order

MESH = f2r.Mesh(*shapes.grid(8, 1))


def rod(k, load=1.0):
    """−k u'' = load with u = 0 at both ends, whose nodal values are exact: load · x (1 − x) / 2k."""
    return f2r.solve(MESH, diffusion=k, source=lambda x: np.full(len(x), load), dirichlet=0)


def test_samples_gather_where_the_field_bends():
    net = f2r.sweep(rod, {"k": (1, 100)}, leave_one_out=4e-3)
    samples = np.sort(net.info.samples["k"])
    assert net.info.leave_one_out <= 4e-3
    # Evenly spaced samples would be over 1,500.
    assert len(samples) < 70 and np.diff(samples)[-1] > 100 * np.diff(samples)[0]
    k = np.geomspace(1, 100, 500)
    assert abs(net(np.column_stack([np.full(500, 0.5), k])) - 1 / (8 * k)).max() < 4e-3 / 8 / 2


def test_a_parameter_that_enters_linearly_gets_few_values():
    def shifted(k, shift):
        return f2r.FEFunction(MESH, rod(k).values + shift)

    net = f2r.sweep(shifted, {"k": (1, 5), "shift": (0, 0.1)})
    assert len(set(net.info.samples["shift"])) == 3 < len(set(net.info.samples["k"]))


def test_a_product_of_parameters_refines_both():
    net = f2r.sweep(lambda a, b: f2r.interpolate(MESH, a * b), {"a": (0, 1), "b": (0, 1)}, leave_one_out=0.02)
    at = np.random.default_rng(0).random((500, 3))
    assert abs(net(at) - at[:, 1] * at[:, 2]).max() < 0.02 / 2


def test_the_limit_on_samples_is_kept_and_noted():
    net = f2r.sweep(rod, {"k": [1, 2, 5, 100], "load": (1, 2)}, max_samples=20)
    assert 12 < len(net.info.samples["k"]) <= 20 and {1, 2, 5, 100} <= set(net.info.samples["k"])
    assert "Raise max_samples" in net.info.notes[-1]
    with pytest.raises(InputError, match="first grid has 9 samples"):
        f2r.sweep(rod, {"k": (1, 2), "load": (1, 2)}, max_samples=8)


def test_a_jump_ends_the_sweep():
    net = f2r.sweep(lambda k: f2r.interpolate(MESH, float(k > 0.3)), {"k": (0, 1)})
    assert len(net.info.samples["k"]) < 70 and net.info.leave_one_out > 0.1
    np.testing.assert_allclose(net([[0.5, 0.299], [0.5, 0.301]]), [0, 1], atol=net.error_bound)


def test_a_failed_solve_names_its_sample():
    with ThreadPoolExecutor(2) as pool, pytest.raises(SolveError, match="At k = 0: "):
        f2r.sweep(lambda k: f2r.solve(MESH, source=1, reaction=k), {"k": (0, 1)}, executor=pool)


def test_wrong_options_are_refused_before_any_solve():
    with pytest.raises(InputError, match="no option of a surrogate 'toll'"):
        f2r.sweep(lambda k: 1 / 0, {"k": (0, 1)}, toll=1)


def test_threads_give_the_same_file(tmp_path):
    inputs = {"k": (1, 3), "load": (1, 2)}
    f2r.save(f2r.sweep(rod, inputs), tmp_path / "here")
    with ThreadPoolExecutor(3) as pool:
        f2r.save(f2r.sweep(rod, inputs, executor=pool), tmp_path / "there")
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()


def test_only_some_jobs_are_out_at_once():
    started = []
    with ThreadPoolExecutor(2) as pool:
        results = results_in_order(lambda job: started.append(job) or job, range(100), pool, ahead=4)
        assert [next(results), next(results)] == [0, 1]
        results.close()
    assert len(started) <= 5


def test_a_dead_process_is_explained():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, pytest.raises(LimitError, match="ended abruptly"):
        list(results_in_order(os._exit, [1], pool))
