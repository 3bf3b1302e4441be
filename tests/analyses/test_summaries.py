"""How summaries name the start and the sampler."""

import gridmix as gm

TARGET = gm.Target(gm.Grid(a=gm.Integers(0, 2), b=gm.Integers(0, 2)), log_density="-a*b")


def test_start_has_variable_names_in_summaries_but_not_in_json():
    chain = gm.gibbs(TARGET)
    results = [
        gm.evolve(chain, start=(0, 2)),
        gm.mixing_time(chain, start=(0, 2)),
        gm.hitting_time(chain, "a == 2", start=(0, 2)),
        gm.compare({"gibbs": chain, "slice": gm.slice_sampler(TARGET)}, start=(0, 2)),
    ]
    for result in results:
        assert "from (a = 0, b = 2)" in repr(result)
        assert result.to_json()["start"] == [0, 2]


def test_start_of_many_variables_is_abbreviated():
    chain = gm.gibbs(gm.Target(gm.Grid(dict.fromkeys("abcdf", gm.Integers(0, 1))), log_density="a*b + c*d*f"))
    assert "from a … f = 1" in repr(gm.evolve(chain, start=(1,) * 5))
    assert "from a … f = (0, 1, 1, 1, 1)" in repr(gm.evolve(chain, start=(0, 1, 1, 1, 1)))


def test_slice_is_described_as_ideal():
    result = gm.mixing_time(gm.slice_sampler(TARGET))
    assert "ideal slice sampler" in result.heading()
    assert result.to_json()["settings"]["sampler"] == "slice"
