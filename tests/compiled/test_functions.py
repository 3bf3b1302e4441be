import mpmath
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gridmix.compiled import threads
from gridmix.compiled.divergences import divergences
from gridmix.compiled.functions import exp, log
from gridmix.compiled.tiles import LANES, counting, load_where, store_where


def applied(function, values):
    @numba.njit(fastmath={"reassoc", "contract"})
    def loop(values, out):
        for i in range(0, len(values), LANES):
            inside = counting(LANES) < len(values) - i
            store_where(out, i, inside, function(load_where(values, i, inside, 1.0)))

    out = np.full(len(values) + 1, 7.0)
    loop(values, out)
    assert out[-1] == 7
    return out[:-1]


def test_exp():
    values = np.concatenate([np.linspace(-707.9, 709, 100_001), np.linspace(-1e-9, 1e-9, 11)])
    found = applied(exp, np.concatenate([values, [-709, -np.inf, np.nan, 710, np.inf]]))
    assert_allclose(found[:-5], np.exp(values), rtol=2**-51)
    assert found[-5:].tolist() == [0, 0, 0, np.inf, np.inf]


def test_log():
    values = np.concatenate(
        [np.geomspace(1e-300, 1e300, 100_001), np.linspace(0.5, 2, 3001), 1 + 0.5 ** np.arange(60)]
    )
    assert_allclose(applied(log, values), np.log(values), rtol=2**-50)


@pytest.mark.parametrize("size", [2, 31, 33])
@pytest.mark.parametrize("apart", [1, 1e-2, 2e-3, 1e-6])
def test_divergences_keep_their_digits_near_the_target(size, apart):
    rng = np.random.default_rng(0)
    logs = np.log(rng.dirichlet(np.ones(size)))
    law = np.exp(logs) * (1 + apart * rng.uniform(-1, 1, size))
    with mpmath.workdps(50):
        pairs = [(mpmath.mpf(p), mpmath.exp(x)) for p, x in zip(law, logs, strict=True)]
        expected = (
            sum((p - q) ** 2 / q for p, q in pairs),
            sum(p * mpmath.log(p / q) + q - p for p, q in pairs),
        )
    assert_allclose(divergences(law, logs), np.array(expected, float), rtol=1e-9)


@pytest.mark.parametrize("count", [1, 32, 64, 127, 128, 1000])
def test_threads_cover_a_range_once(count):
    parts = threads.ranges(count, cost=1, multiple=64)
    assert [k for part in parts for k in range(*part)] == list(range(count))
    assert threads.total(lambda k: sum(range(*parts[k])), len(parts)) == sum(range(count))
