"""Adaptive grids, against closed forms and against values computed on wide, fine grids."""

import math

import numpy as np
import pytest
from refusals import refused
from scipy import special, stats

import gridmix as gm

pytestmark = pytest.mark.filterwarnings("error::gridmix.GridmixWarning")

LINE, HALF_LINE = gm.Interval(), gm.Interval(0, math.inf)
O_RINGS = {
    "temperature": [
        53,
        57,
        58,
        63,
        70,
        70,
        75,
        66,
        67,
        67,
        67,
        68,
        69,
        70,
        70,
        72,
        73,
        75,
        76,
        76,
        78,
        79,
        81,
    ],
    "failed": [1] * 7 + [0] * 16,
}
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
SCHOOLS_MODEL = "sum(normal_lpdf(y, mu, sqrt(sigma^2 + tau^2)))"


def compute_mean(target, name):
    return target.marginal(name) @ target.grid.values(name)


def compute_gap(target):
    return gm.spectrum(gm.gibbs(target), modes=1).gap


def test_o_ring_posterior_matches_reference_values():
    target = gm.Target(log_density="sum(bernoulli_logit_lpmf(failed, a + b*temperature))", data=O_RINGS)
    assert target.grid.names == ("a", "b")
    assert target.log_z == pytest.approx(-11.0343693, abs=2e-7)
    assert compute_mean(target, "b") == pytest.approx(-0.2908689, abs=1e-7)
    assert target.sd("b") ** 2 == pytest.approx(0.01668974, abs=1e-8)
    assert compute_gap(target) == pytest.approx(0.00108882, rel=1e-5)


def test_funnel_gap_matches_reference_value():
    assert compute_gap(gm.models.funnel()) == pytest.approx(0.0787515, rel=1e-6)


def test_normal_inverse_gamma_matches_closed_form():
    target = gm.Target(log_density="-6*log(s) - (10 + 11*m^2)/(2*s)")
    assert target.log_z == pytest.approx(-5.0687431, abs=2e-7)
    assert compute_mean(target, "s") == pytest.approx(10 / 7, rel=1e-7)
    assert compute_gap(target) == pytest.approx((1 - math.sqrt(1 / 8)) / 2, rel=1e-6)


def test_eight_schools_means_match_reference_values():
    target = gm.Target(gm.Grid(mu=LINE, tau=HALF_LINE), log_density=SCHOOLS_MODEL, data=SCHOOLS)
    assert (compute_mean(target, "mu"), compute_mean(target, "tau")) == pytest.approx(
        (7.932375, 6.575483), rel=1e-6
    )
    assert (target.notes, target.cut_off) == ((), None)


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (0.01, 3), (2, 0.5)])
def test_poles_take_their_mass_from_the_power_law(a, b):
    target = gm.models.beta_binomial(20, a, b)
    assert target.marginal("k") == pytest.approx(stats.betabinom(20, a, b).pmf(range(21)), rel=1e-5)
    assert target.sd("p") == pytest.approx(stats.beta(a, b).std(), rel=1e-5)
    assert compute_gap(target) == pytest.approx((1 - math.sqrt(20 / (20 + a + b))) / 2, rel=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_normals_at_any_location_scale_and_correlation(seed):
    rng = np.random.default_rng(seed)
    (s, t), rho = 10 ** rng.uniform(-6, 6, 2), math.tanh(rng.uniform(-3, 3))
    m, n = np.array([s, t]) * rng.choice([-1, 1], 2) * 10 ** rng.uniform(0, 9, 2)

    def compute_log_density(x, y):
        x, y = (x - m) / s, (y - n) / t
        return -(x * x - 2 * rho * x * y + y * y) / (2 * (1 - rho * rho))

    target = gm.Target(log_density=compute_log_density)
    assert target.log_z == pytest.approx(math.log(2 * math.pi * s * t * math.sqrt(1 - rho * rho)), abs=1e-6)
    assert compute_gap(target) == pytest.approx((1 - abs(rho)) / 2, rel=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_normal_inverse_gamma_posteriors_from_data(seed):
    rng = np.random.default_rng(seed)
    n, spread = int(rng.integers(8, 200)), 10 ** rng.uniform(-4, 4)
    y = spread * (rng.normal(size=n) + 10 ** rng.uniform(0, 8))
    target = gm.Target(log_density="sum(normal_lpdf(y, mu, sqrt(s))) - log(s)", data={"y": y})
    squares = ((y - y.mean()) ** 2).sum()
    assert compute_mean(target, "s") == pytest.approx(squares / (n - 3), rel=1e-6)
    assert target.sd("mu") == pytest.approx(math.sqrt(squares / n / (n - 3)), rel=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_univariate_normalizing_constants(seed):
    rng = np.random.default_rng(seed)
    a, c = 10 ** rng.uniform(-0.5, 1.5), 10 ** rng.uniform(-8, 8)
    formula, log_z = [
        ("(a - 1)*log(x/c) - x/c", special.gammaln(a)),
        ("-(a + 1)*log(x/c) - c/x", special.gammaln(a)),
        ("-(a + 1)/2*log(1 + (x/c - 50)^2)", special.betaln(0.5, a / 2)),
        ("-log(x/c) - log(x/c)^2/(2*a)", math.log(2 * math.pi * a) / 2),
        ("(a - 1)*log(x/c) - 0.7*log(1 - x/c)", special.betaln(a, 0.3)),
    ][seed % 5]
    target = gm.Target(log_density=formula, parameters={"a": a, "c": c})
    assert target.log_z == pytest.approx(log_z + math.log(c), abs=2e-6)


@pytest.mark.parametrize("seed", range(6))
def test_distant_second_mode_is_included(seed):
    rng = np.random.default_rng(seed)
    axis_count, weight = 1 + seed % 2, rng.uniform(0.1, 0.9)
    offset = rng.choice([-1, 1], axis_count) * 10 ** rng.uniform(1.3, 4, axis_count)

    def compute_log_density(*point):
        near, away = (
            sum((x - c) ** 2 for x, c in zip(point, centre, strict=True)) for centre in (0 * offset, offset)
        )
        return np.logaddexp(math.log(1 - weight) - near / 2, math.log(weight) - away / 2)

    target = gm.Target(gm.Grid(dict.fromkeys("xy"[:axis_count], LINE)), log_density=compute_log_density)
    assert compute_mean(target, "x") == pytest.approx(weight * offset[0], rel=1e-6)


def test_trivariate_normal_gap():
    target = gm.Target(log_density="-(x^2 + y^2 + z^2 - (x + y + z)^2*0.8/2.6)/0.4")
    assert target.grid.size < 100_000
    assert gm.mixing_time(gm.gibbs(target, scan="systematic"), "mode").gap_per_sweep == pytest.approx(
        1 - 0.79132631, rel=1e-3
    )


@pytest.mark.parametrize("rate", [0.01, 7, 1e8])
def test_poisson_moments(rate):
    axis = gm.Integers(0, math.inf)
    target = gm.Target(gm.Grid(k=axis), log_density="poisson_lpmf(k, rate)", parameters={"rate": rate})
    assert (compute_mean(target, "k"), target.sd("k") ** 2) == pytest.approx((rate, rate), rel=1e-6)


def test_mixed_integer_and_continuous_axes():
    target = gm.Target(
        gm.Grid(k=gm.Integers(0, math.inf), r=HALF_LINE), density="r^(k + 2) * exp(-2*r) / gamma(k + 1)"
    )
    assert compute_gap(target) == pytest.approx((1 - math.sqrt(0.5)) / 2, rel=1e-6)


def test_a_function_that_raises_outside_its_domain():
    target = gm.Target(log_density=lambda p: 3 * math.log(p) + 0.5 * math.log(1 - p))
    assert target.log_z == pytest.approx(special.betaln(4, 1.5), abs=1e-7)
    assert target.log_density([-1.0, 0.5, 2.0]) == pytest.approx([-math.inf, 3.5 * math.log(0.5), -math.inf])


def test_a_support_that_ends_at_the_data():
    target = gm.Target(density="(theta > 1234.5) * theta^-6")
    assert target.grid.axes[0].low == 1234.5
    assert compute_mean(target, "theta") == pytest.approx(1234.5 * 5 / 4, rel=1e-7)


@pytest.mark.parametrize(
    ("formula", "integral"),
    [
        ("exp(-abs(x - 0.3) - abs(y + 1/7))", 4),
        ("exp(-x^2/2 - (y - x)^2/2) * (1 + 4*(x > 1/3))", 2 * math.pi * (1 + 4 * stats.norm.sf(1 / 3))),
        ("exp(-x^2) / sqrt(abs(x))", math.gamma(0.25)),
    ],
)
def test_kinks_jumps_and_inner_poles_get_narrow_cells(formula, integral):
    assert gm.Target(density=formula).log_z == pytest.approx(math.log(integral), abs=3e-6)


def test_rounding_noise_in_the_tails_is_not_counted_as_mass():
    data = {"y": [0, 0, 1, 2, 5, 9, 16, 15], "n": [20, 19, 20, 25, 49, 48, 52, 46]}
    model = "sum(lgamma(A+B) - lgamma(A) - lgamma(B) + lgamma(A+y) + lgamma(B+n-y) - lgamma(A+B+n))"
    model += " - 2.5*log(A+B)"
    untransformed = gm.Target(gm.Grid(A=HALF_LINE, B=HALF_LINE), log_density=model, data=data)
    log_transformed = gm.Target(
        log_density=model.replace("A", "exp(a)").replace("B", "exp(b)") + " + a + b", data=data
    )
    assert untransformed.log_z == pytest.approx(log_transformed.log_z, abs=1e-5)


def test_a_wide_low_component_is_included():
    target = gm.Target(density="exp(-x^2/2) + exp(-35 - (x/exp(35))^2/2)")
    assert target.log_z == pytest.approx(math.log(2 * math.sqrt(2 * math.pi)), abs=1e-6)


def test_a_small_mass_in_a_large_box_is_graded():
    box = gm.Interval(-1e4, 1e4)
    target = gm.Target(gm.Grid(x=box, y=box), log_density="-((x - 3)^2 - (x - 3)*y + y^2)/1.5")
    assert target.grid.size < 50_000
    assert compute_gap(target) == pytest.approx(0.25, rel=1e-6)


def test_a_cell_count_on_an_unbounded_axis():
    target = gm.Target(log_density="-(x^2 - x*y + y^2)/1.5", res=40)
    assert target.grid.shape == (40, 40)
    assert compute_gap(target) == pytest.approx(0.25, rel=1e-6)


def test_an_infinite_variance_has_a_robust_spread():
    assert gm.Target(density="1/(1 + x^2)").sd("x") == pytest.approx(2 / 1.349, rel=1e-2)


@pytest.mark.parametrize(
    ("formula", "direction"),
    [
        ("-x", "x → -inf"),
        ("-log(1 + abs(x))", "x → ±inf"),
        ("-log(x) - x", "x → 0"),
        ("-2*log(x) - x", "x → 0"),
        ("-log(1 - x) + log(x)", "x → 1"),
        ("-log(abs(x)) - x^2", "x → 0;"),
        ("-2*log(abs(x - 0.3)) - x^2 - y^2", "x → 0.3;"),
        ("log(x*y)*0 - (x - y)^2", "x → "),
        ("-x^2 + 0*y", "y → ±inf"),
        ("-(x - y)^2", "x → ±inf and as y → ±inf"),
        ("-(x + 3.7*y - 11)^2", "x → "),
        ("-(x*y - 1)^2", "→ "),
        ("log(exp(-x^2) + exp(-200))", "x → ±inf"),
        ("-log(1 + x^2 + y^2)", "x → ±inf"),
        ("-log(1 + exp(a + b)) - log(1 + exp(-a - 2*b))", "→ "),
    ],
)
def test_an_improper_density_is_rejected_with_its_direction(formula, direction):
    with refused(f"improper.*{direction}"):
        gm.Target(log_density=formula)


@pytest.mark.parametrize("spread", [1, 30])
def test_an_improper_prior_is_detected_at_any_data_scale(spread):
    data = SCHOOLS | {"y": spread * np.array(SCHOOLS["y"])}
    with refused("improper: its mass diverges as tau → 0"):
        gm.Target(gm.Grid(mu=LINE, tau=HALF_LINE), log_density=f"{SCHOOLS_MODEL} - log(tau)", data=data)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"density": "sin(x + 1)*exp(-x^2/9)"}, "negative at x ="),
        ({"density": "0*x"}, "zero at every point"),
        ({"log_density": lambda x: [x][1]}, "raised IndexError"),
        ({"density": lambda x: np.exp(x)}, "overflows near x = 70"),
        ({"log_density": "-u^2 - v^2"}, "--axis u=-inf:inf --axis v=-inf:inf .* --axis u=0:1 --axis v=0:1"),
        ({"log_density": "-(A*(u - v))^2"}, "any of A, u, v that is a constant"),
        ({"log_density": lambda x: -x * x, "data": SCHOOLS}, "only a formula"),
    ],
)
def test_invalid_densities_are_rejected(arguments, message):
    with refused(message):
        gm.Target(**arguments)


def test_the_valley_between_modes_is_resolved():
    assert compute_gap(gm.models.mixture(10)) == pytest.approx(
        compute_gap(gm.models.mixture(10, res=800)), rel=1e-5, abs=0
    )


def test_functions_of_python_integers():
    counts = gm.Grid(k=gm.Integers(0, math.inf))
    assert gm.Target(counts, density=lambda k: 3**k / math.factorial(k)).log_z == pytest.approx(3)
    with refused("mass beyond k = 10,000"):
        gm.Target(counts, log_density=lambda k: math.log(math.comb(k + 1, k)) - k / 5000)
    assert gm.Target(gm.Grid(k=gm.Integers(0, 2)), density=lambda k: [1, 2, 3][k]).cut_off is None


def test_a_mode_at_the_tip_of_its_support():
    target = gm.Target(density="(abs(m - 7) < w - 1) * w^-6")
    assert target.log_z == pytest.approx(math.log(0.1), abs=3e-3)


@pytest.mark.parametrize("cell_count", [10**15, 10**300], ids=["1e15", "1e300"])
def test_an_unbounded_axis_with_too_many_cells_is_rejected(cell_count):
    with refused("the axis x with .* cells needs .* of memory", gm.LimitError):
        gm.Target(gm.Grid(x=gm.Interval(0, math.inf, cell_count)), log_density="-x")
