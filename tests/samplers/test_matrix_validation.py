import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from refusals import refused

import gridmix as gm

P = np.array([[0.9, 0.1], [0.5, 0.5]])


@pytest.mark.parametrize(
    ("matrix", "message", "options"),
    [
        ([[18, 2], [3, 3]], "counts.*--normalise", {"normalise": True}),
        (100 * P, "percentages.*--normalise", {"normalise": True}),
        (P.T, "transposed.*--transpose", {"transpose": True}),
        (100 * P.T, "transposed percentages", {"normalise": True, "transpose": True}),
    ],
)
def test_a_refusal_names_the_option_that_fixes_it(matrix, message, options):
    with refused(message):
        gm.from_matrix(matrix)
    assert_allclose(gm.from_matrix(matrix, **options).matrix().toarray(), P)


@pytest.mark.parametrize("normalise", [False, True])
def test_a_rate_matrix_is_refused(normalise):
    with refused(r"rate matrix.*I \+ Q/3"):
        gm.from_matrix([[-1, 1], [3, -3]], normalise=normalise)


def test_a_row_of_zero_counts_is_refused():
    with refused("row 2 .* sums to 0"):
        gm.from_matrix([[1, 2], [0, 0]], normalise=True)


def test_an_entry_that_is_negative_by_rounding_is_set_to_zero():
    chain = gm.from_matrix([[-2e-16, 1], [0.5, 0.5]])
    assert (chain.matrix().toarray().tolist(), chain.target.notes) == ([[0, 1], [0.5, 0.5]], ())
    with refused("-1e-06"):
        gm.from_matrix([[-1e-6, 1], [0.5, 0.5]])


def test_rescaling_is_reported_beyond_float_rounding():
    (note,) = gm.mixing_time(gm.from_matrix([[0.33, 0.33, 0.33], [0.5, 0.5, 0], [0, 0, 1]])).notes[:1]
    assert note.startswith("1 row was rescaled")
    assert "row 1 (state 0), by 0.01" in note
    assert "by 1e-10" in gm.from_matrix([[0.5, 0.5 + 1e-10], [0.5, 0.5]]).target.notes[0]
    random = np.random.default_rng(0).dirichlet(np.ones(50), 50)
    assert gm.from_matrix(random).target.notes == gm.from_matrix(random.astype("f4")).target.notes == ()


def test_a_data_frame_gives_its_labels():
    frame = pd.DataFrame(P, index=["dry", "wet"], columns=["dry", "wet"])
    for source in (frame, frame[["wet", "dry"]], frame.reset_index(drop=True)):
        chain = gm.from_matrix(source)
        assert (chain.matrix().toarray().tolist(), chain.grid.axes[0].labels) == (P.tolist(), ("dry", "wet"))
    assert gm.from_matrix(pd.DataFrame(P)).grid.axes[0].labels is None
    assert_allclose(gm.from_matrix(pd.DataFrame(P)[[1, 0]]).matrix().toarray(), P)
    with refused("'wet' has no column"):
        gm.from_matrix(frame.rename(columns={"wet": "fog"}))
