import json
import math
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from refusals import refused

import gridmix as gm
from gridmix.api.comparison.workers import compute_thread_limits


def build_flip_chain(p):
    """Return a two-state chain with TV |1 − 2p|^t / 2 from either state, and ESS per step p/(1 − p)."""
    return gm.from_matrix([[1 - p, p], [p, 1 - p]])


def compute_exact_t_mix(p, eps=0.25):
    return math.ceil(math.log(2 * eps) / math.log(abs(1 - 2 * p)))


def test_rows_curves_and_snapshots_match_closed_forms(tmp_path):
    probabilities = {"slow": 0.001, "fast": 0.01}
    original = gm.compare({name: build_flip_chain(p) for name, p in probabilities.items()}, eps=0.1)
    gm.save(original, tmp_path, pictures=False)
    for result in (original, gm.load(tmp_path)):
        assert (result.start, result.best["sampler"], result.at) == ((0,), "fast", (2, 10, 100))
        assert "--start gives another" in repr(result)
        for (name, p), row, run in zip(probabilities.items(), result.rows, result.runs, strict=True):
            assert (row["sampler"], row["t_mix"]) == (name, compute_exact_t_mix(p, 0.1))
            assert (row["gap"], row["ess_per_step"]) == pytest.approx((2 * p, p / (1 - p)))
            assert (run.steps[-1], run.at) == (2 * row["t_mix"], result.at)
            assert run.tv == pytest.approx((1 - 2 * p) ** run.steps / 2)
            assert [run.law(t)[0] for t in run.at] == pytest.approx(
                [(1 + (1 - 2 * p) ** t) / 2 for t in run.at]
            )
    assert json.loads((tmp_path / "summary.json").read_text()) == original.to_json()
    assert (tmp_path / "comparison.csv").read_text().startswith("sampler,status,t_mix,")


def test_default_start_is_on_bulk_boundary_for_any_sampler_order():
    target = gm.models.normal(0.9, res=60)
    chains = {"random": gm.gibbs(target), "systematic": gm.gibbs(target, scan="systematic")}
    result = gm.compare(chains)
    u, v = result.start
    # A normal's densest 99% is where the squared Mahalanobis distance is below −2·log(0.01).
    assert 0.75 < (u * u - 1.8 * u * v + v * v) / 0.19 / (-2 * math.log(0.01)) < 1.05
    assert gm.compare(dict(reversed(chains.items()))).start == result.start
    assert result.table()["t_mix"] == [gm.mixing_time(chain, result.start).t_mix for chain in chains.values()]


def test_worst_start_is_found_per_sampler():
    asymmetric_matrix = [[0.99, 0.01], [0.04, 0.96]]
    chains = {
        "a": gm.from_matrix(asymmetric_matrix),
        "b": gm.from_matrix(np.flip(asymmetric_matrix)),
    }
    result = gm.compare(chains, "worst")
    assert [(row["start"], row["t_mix"]) for row in result.rows] == [([1], 23), ([0], 23)]  # 0.8·0.95^t
    assert "own worst start" in repr(result)


def test_failing_or_periodic_sampler_does_not_affect_other_rows():
    result = gm.compare(
        {
            "broken": lambda: build_flip_chain(2),
            "good": build_flip_chain(0.1),
            "periodic": build_flip_chain(1),
            "1/0": lambda: 1 / 0,
        }
    )
    assert result.table()["status"] == ["failed", "mixed", "never", "failed"]
    assert (result.rows[1]["t_mix"], result.runs[0]) == (compute_exact_t_mix(0.1), None)
    assert "1/0 failed: ZeroDivisionError" in repr(result)


@pytest.mark.parametrize(
    ("chains", "options", "message"),
    [
        ({}, {}, "give a dict"),
        ([1], {}, "give a dict"),
        ({"a": 3}, {}, "a chain is needed"),
        ({1: build_flip_chain, "1": build_flip_chain}, {}, "labels"),
        ({"a": lambda: build_flip_chain(0.1)}, {"step": 3}, "no option step"),
        ({"a": lambda: build_flip_chain(0.1)}, {"start": 7}, "7"),
        ({"a": lambda: build_flip_chain(0.1)}, {"distance": "w2"}, "unknown distance"),
        ({"a": lambda: build_flip_chain(0.1)}, {"executor": print}, "Executor"),
    ],
)
def test_compare_rejects_invalid_input(chains, options, message):
    with refused(message):
        gm.compare(chains, **options)


def test_parallel_comparison_matches_serial():
    target = gm.Target(weights=np.arange(1.0, 13).reshape(3, 4))
    chains = {"gibbs": gm.gibbs(target), "metropolis": gm.metropolis(target)}
    serial, parallel = gm.compare(chains), gm.compare(chains, jobs=2)
    assert repr(parallel) == repr(serial)
    assert parallel.runs[1].tv == pytest.approx(serial.runs[1].tv)


def test_tuning_sweep_finds_optimal_step_size_and_fits_no_exponent():
    target = gm.Target(gm.Grid(u=gm.Interval(-8, 8, 321)), log_density="-u^2/2")
    result = gm.sweep(
        lambda sd: gm.metropolis(target, proposal_sd=sd), {"sd": [0.5, 1, 2.4, 4, 30]}, observe="u"
    )
    assert (result.best["sd"], result.exponent) == (2.4, None)
    assert result.best["acceptance"] == pytest.approx(2 / math.pi * math.atan(2 / 2.4), abs=2e-4)
    assert result.best["ess_per_step"] == pytest.approx(0.22744, abs=2e-4)
    assert "at sd = 2.4" in repr(result)
    assert not any(phrase in repr(result) for phrase in ("least t_mix", "beyond", "exponent"))


def test_ties_in_ess_are_reported():
    result = gm.compare({"a": build_flip_chain(0.1), "b": build_flip_chain(0.1), "c": build_flip_chain(0.09)})
    assert "per step: a or b for x" in repr(result)
    assert "does as well" in repr(gm.sweep(lambda k: build_flip_chain(0.1), {"k": [1, 2]}, observe="x"))


def test_best_sampler_is_reported_per_observable():
    """An independent axis that is resampled with probability r has an ESS per step of r/(2 − r)."""
    target = gm.Target(weights=np.outer([1, 2], [1, 2, 3]))
    result = gm.compare(
        {
            name: gm.gibbs(target, scan_weights=probabilities)
            for name, probabilities in {"a": (3, 1), "b": (1, 3)}.items()
        }
    )
    assert result.table()["ess_per_step[v]"] == pytest.approx([1 / 7, 3 / 5])
    assert "per step: a for u; b for v" in repr(result)


def test_optimum_at_range_boundary_is_reported():
    assert "may lie beyond" in repr(gm.sweep(build_flip_chain, {"p": [0.1, 0.2]}, observe="x"))


def test_threaded_sweep_preserves_warning_filters():
    barrier, filters = threading.Barrier(2), list(warnings.filters)

    def build_coarse_chain(A):
        barrier.wait(60)
        assert warnings.filters == filters
        return gm.gibbs(gm.models.diagonal(A, res=10))

    with ThreadPoolExecutor(2) as executor, warnings.catch_warnings(record=True) as caught_warnings:
        result = gm.sweep(build_coarse_chain, {"A": [20, 30]}, executor=executor)
    assert (result.table()["status"], caught_warnings, len(result.notes) > 0) == (["mixed"] * 2, [], True)
    with pytest.warns(gm.GridmixWarning):
        gm.models.diagonal(20, res=10)


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, [4, 4, 4, 4]),
        ({"OMP_NUM_THREADS": "1"}, [4, 1, 1, 1]),
        ({"NUMBA_NUM_THREADS": "2", "MKL_NUM_THREADS": "9"}, [2, 4, 4, 4]),
    ],
)
def test_worker_thread_limits_respect_environment(environment, expected, monkeypatch):
    names = [f"{library}_NUM_THREADS" for library in ("NUMBA", "OPENBLAS", "OMP", "MKL")]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    limits = compute_thread_limits(4)
    assert [limits[name] for name in names] == [str(count) for count in expected]
