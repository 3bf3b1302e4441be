import re

import pytest

import gridmix as gm

pytestmark = pytest.mark.filterwarnings("error::gridmix.GridmixWarning")


def build_square(low=0, high=1, res=None):
    return gm.Grid(dict.fromkeys("uv", gm.Interval(low, high, res)))


@pytest.mark.parametrize("form", [{"log_ridge": "-(400*d)^2"}, {"log_density": "-(400*(u - v))^2"}])
def test_the_adaptive_grid_is_within_a_thousandth_of_the_continuous_chain(form):
    target = gm.Target(build_square(), boxed=False, **form)
    assert target.notes == ()
    assert gm.mixing_time(gm.gibbs(target), start="low").t_mix == pytest.approx(
        (0.7589645 - 0.85 / 400) * 400**2, rel=1e-3
    )


def test_only_the_narrow_axis_grows():
    target = gm.Target(build_square(-1, 1), log_density="-(u/0.001)^2/2 - (v/0.1)^2/2")
    assert 2 / 0.001 <= target.grid.shape[0] <= 4 / 0.001
    assert target.grid.shape[1] == 500


def test_a_ridge_on_unequal_axes_keeps_equal_cells():
    target = gm.Target(gm.Grid(u=gm.Interval(0, 1), v=gm.Interval(-1, 2)), ridge="1 / (1 + (9*d)^2)")
    assert target.grid.shape == (500, 1500)


@pytest.mark.parametrize(
    "build_target",
    [
        lambda res: gm.models.diagonal(250, res),
        lambda res: gm.models.normal(0.999, res=res),
        lambda res: gm.models.product(300, res),
        lambda res: gm.models.beta_binomial(2000, res=res),
        lambda res: gm.models.diagonal_scalar(250, res).target,
        lambda res: gm.Target(build_square(res=res), ridge="abs(d) < 0.004"),
        lambda res: gm.Target(build_square(res=res), ridge="exp(-300*abs(d))"),
    ],
)
def test_coarse_grid_warning_suggests_a_sufficient_res(build_target):
    with pytest.warns(gm.GridmixWarning, match="too coarse"):
        (note, *_) = build_target(50).notes
    assert build_target(int(re.search(r"res (\d+) or more", note)[1])).notes == ()


def test_cell_count_resolves_a_transition_density():
    chain = gm.from_kernel(gm.Interval(0, 1), log_kernel="-(400*(x - y))^2")
    assert 566 <= chain.grid.size <= 900
