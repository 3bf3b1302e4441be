import itertools
import json
import os

import numpy as np
import pytest
from refusals import refused

import gridmix as gm


def build_two_state_chain(n):
    """Return a chain with TV (1 − 1/n)^t / 2 from either state."""
    return gm.from_matrix([[1 - 0.5 / n, 0.5 / n], [0.5 / n, 1 - 0.5 / n]])


def compute_exact_t_mix(n, eps=0.25):
    return int(np.ceil(np.log(2 * eps) / np.log1p(-1 / n)))


def test_cartesian_product_with_swept_eps_matches_closed_form():
    sizes, eps_values = [1000, 10, 10**6], [0.1, 0.01]
    result = gm.sweep(build_two_state_chain, {"n": np.array(sizes), "eps": eps_values})
    expected = [(n, eps, compute_exact_t_mix(n, eps)) for n in sizes for eps in eps_values]
    assert [(row["n"], row["eps"], row["t_mix"]) for row in result.rows] == expected
    exponents = [
        np.polyfit(np.log(sizes), np.log([compute_exact_t_mix(n, eps) for n in sizes]), 1)[0]
        for eps in eps_values
    ]
    assert (result.along, result.exponent) == ("n", pytest.approx(np.mean(exponents)))
    assert result.rows[0]["slope"] == pytest.approx(
        np.log(compute_exact_t_mix(1000, 0.1) / compute_exact_t_mix(10, 0.1)) / np.log(100)
    )
    for (n, _, t), (scaled_steps, tv) in zip(expected, result.curves, strict=True):
        assert scaled_steps[-1] == 2
        assert tv == pytest.approx((1 - 1 / n) ** (scaled_steps * t) / 2, abs=1e-9)
    assert len(json.loads(json.dumps(result.to_json(), allow_nan=False))["rows"]) == 6


def test_failing_point_does_not_affect_other_rows():
    result = gm.sweep(build_two_state_chain, {"n": [10, 0, 0.1, 100]})
    assert result.table()["t_mix"] == [compute_exact_t_mix(10), None, None, compute_exact_t_mix(100)]
    assert "ZeroDivisionError" in result.rows[1]["error"]
    assert "give probabilities" in result.rows[2]["error"]
    assert "2 failed" in repr(result)


def test_sweep_returns_result_when_every_point_fails():
    result = gm.sweep(lambda n: n, {"n": [1, 2]})
    assert (result.table()["status"], result.exponent) == (["failed"] * 2, None)


@pytest.mark.parametrize(
    ("build", "over", "options", "message"),
    [
        (build_two_state_chain, [10], {}, "over is"),
        (build_two_state_chain, {"n": []}, {}, "n has no values"),
        (build_two_state_chain, {"gap": [1]}, {}, "gap names a column"),
        (build_two_state_chain, {"n": [10]}, {"distance": "kl"}, "no option distance"),
        (3, {"n": [10]}, {}, "build is 3"),
    ],
)
def test_sweep_rejects_invalid_input(build, over, options, message):
    with refused(message):
        gm.sweep(build, over, **options)


def test_keyboard_interrupt_keeps_completed_rows():
    def build_chain(n):
        if n == 100:
            raise KeyboardInterrupt
        return build_two_state_chain(n)

    with pytest.raises(gm.Interrupted) as caught:
        gm.sweep(build_chain, {"n": [10, 100, 1000]})
    assert caught.value.result.table()["t_mix"] == [compute_exact_t_mix(10), None, None]


def test_process_pool_accepts_lambda_and_survives_worker_exit():
    result = gm.sweep(
        lambda A: os._exit(1) if A == 0 else gm.gibbs(gm.models.diagonal(A)), {"A": [10, 0, 50]}, jobs=2
    )
    assert result.table()["t_mix"] == [71, None, 1858]
    assert "worker died" in result.rows[1]["error"]


def test_dask_client_runs_sweep_without_reusing_results(tmp_path):
    from distributed import Client, LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    scheduler_options = {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False}}
    with LocalCluster(**options, **scheduler_options) as cluster, Client(cluster) as client:
        result = gm.sweep(lambda A: gm.gibbs(gm.models.diagonal(A)), {"A": [10, -1, 50]}, executor=client)
        # Equal calls whose results differ: the function reads a file that changes between the sweeps.
        path, mixing_times = tmp_path / "A.txt", []
        for executor, value in itertools.product([client, client.get_executor()], [10, 50]):
            path.write_text(str(value))
            repeated = gm.sweep(
                lambda k: gm.gibbs(gm.models.diagonal(int(path.read_text()))), {"k": [0]}, executor=executor
            )
            mixing_times += repeated.table()["t_mix"]
        keys = {entry[0] for entry in cluster.scheduler.transition_log}
    assert result.table()["t_mix"] == [71, None, 1858]
    assert mixing_times == [71, 1858, 71, 1858]
    assert len(keys) == 3 + 4  # Dask reuses a result only for an equal key, and only until it is released
