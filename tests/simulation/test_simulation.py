"""The quick form of the simulation. `make simulate` runs many more seeds."""

import pytest

from tests.simulation.fixes import FIXES
from tests.simulation.run import simulate
from tests.simulation.world import Violation


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.servers) for n in (20, 40, 60))]
)
def test_no_write_is_lost_or_doubled_and_no_needed_file_is_deleted(first):
    runs = [simulate(seed) for seed in range(first, first + 20)]
    outcomes = {call.outcome for run in runs for call in run.calls if call.marks}
    assert outcomes == {"acknowledged", "failed", "unknown"}


def test_a_retry_on_two_tables_is_not_taken_for_half_a_commit():
    scenario = {"backend": "rest", "faults": [], "operations": ["append_to_both", "append"]}
    runs = [simulate(seed, **scenario) for seed in range(16)]
    assert {call.outcome for run in runs for call in run.calls} == {"acknowledged", "failed"}


@pytest.mark.servers
def test_clustering_beside_deletes_and_faults():
    operations = ["cluster", "delete_during_a_clustering", "append", "run_maintenance"]
    runs = [simulate(seed, operations=operations) for seed in range(4)]
    done = {call.name for run in runs for call in run.calls if call.outcome == "acknowledged"}
    assert {"cluster", "delete_during_a_clustering"} <= done


@pytest.mark.servers
def test_writes_on_ray_beside_maintenance_and_faults():
    on_ray = {"upsert_on_ray", "merge_on_ray", "overwrite_on_ray"}
    runs = [simulate(seed, operations=[*sorted(on_ray), "compact", "expire"]) for seed in range(6)]
    assert on_ray <= {c.name for run in runs for c in run.calls if c.outcome == "acknowledged"}


@pytest.mark.parametrize("name", FIXES)
def test_the_simulation_notices_when_a_safeguard_is_taken_out(name, monkeypatch):
    take_out, scenario = FIXES[name]
    with monkeypatch.context() as patch:
        take_out(patch)
        seed = next((seed for seed in range(300) if not passes(seed, scenario)), None)
    assert seed is not None
    simulate(seed, **scenario)


def passes(seed, scenario):
    try:
        simulate(seed, **scenario)
    except Violation:
        return False
    return True
