import pytest

import fem2relu as f2r
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm


def test_info_of_a_network_built_by_hand(run, report):
    f2r.save(f2r.Network([([[1.0, 0, 2, 0]], 1.0), ([[3.0], [4.0]], 0.0)]), "hand.safetensors")
    network = report("info hand.safetensors")["network"]
    assert (network["num_layers"], network["num_neurons"], network["num_weights"]) == (2, 7, 5)
    assert "M = 5 weights" in run("info hand.safetensors").stdout
    assert network["error_terms"] is None and "Error" not in run("info hand.safetensors").stdout


FOLDS = ErrorTerm.of("folds", [1.21e-4, 1e-4], proved=True, holds_on="the box")
ROUNDING = ErrorTerm.of("rounding", 2e-5, proved=False)


def save_with_budget(budget):
    f2r.save(f2r.Network([([[1.0], [2.0]], 0.0)]).with_info(error_budget=budget), "u.safetensors")


@pytest.mark.parametrize(
    ("budget", "expected"),
    [
        (ErrorBudget.of(), "at most 0.0e+00 in the maximum norm"),
        (ErrorBudget.of(FOLDS), "at most 1.3e-04 in the maximum norm folds 1.3e-04 (proved, on the box)"),
        (ErrorBudget.of(FOLDS, norm="h1"), "at most 1.6e-04 in the H¹ norm folds 1.6e-04 (proved, on the box)"),
        (
            ErrorBudget.of(FOLDS, ErrorTerm.of("rounding", 1e-9, proved=False)),
            "estimated as 1.3e-04 in the maximum norm "
            "folds 1.3e-04 (proved, on the box), rounding 1.0e-09 (estimated, on the mesh)",
        ),
        (
            ErrorBudget.of(FOLDS, ROUNDING),
            "estimated as 1.4e-04 in the maximum norm "
            "folds 1.3e-04 (proved, on the box), rounding 2.0e-05 (estimated, on the mesh)",
        ),
    ],
)
def test_only_a_proved_error_is_called_a_bound_and_it_is_rounded_up(run, budget, expected):
    save_with_budget(budget)
    assert f"Error {expected} Layers" in " ".join(run("info u.safetensors").stdout.split())


def test_json_has_the_error_terms(report):
    save_with_budget(ErrorBudget.of(FOLDS, ROUNDING))
    network = report("info u.safetensors")["network"]
    assert network["error_terms"] == [
        {"name": "folds", "sizes": [1.21e-4, 1e-4], "proved": True, "holds_on": "the box"},
        {"name": "rounding", "sizes": [2e-5], "proved": False, "holds_on": "the mesh"},
    ]
    assert network["error_bound"] == pytest.approx(1.41e-4) and not network["guaranteed"]


def test_a_deep_network_shows_its_first_and_last_layers(run):
    f2r.save(f2r.Network([([[1.0]], 0.0)] * 20), "u.safetensors")
    table = run("info u.safetensors").stdout.partition("activation\n")[2]
    assert " ".join(line.split()[0] for line in table.splitlines()) == "1 2 3 4 5 6 ... 16 17 18 19 20"


def test_names_are_never_markup_or_terminal_codes(run):
    name = "[/bold][red]:smile:\x1b[2J"
    f2r.save(f2r.Network([([[1.0]], 0.0)]).with_info(names=(name,)), "u.safetensors")
    assert r"[/bold][red]:smile:\x1b[2J" in run("info u.safetensors").stdout
    assert "[/bold]" in run("check [/bold].msh", 2).stderr
    assert "[/bold]" in run("check meshes/grid.msh --seams [/bold]", 2).stderr


def test_a_mesh_is_no_network(refusal):
    assert "no network file" in refusal("info meshes/grid.msh")
