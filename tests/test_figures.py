"""The scripts of `make figures`, on small grids."""

import math
import re

import centring
import companion
import couplings
import heat_bath
import hypercube
import lower_bound
import optimal_scaling
import page
import processes
import proof
import published
import pytest
import reaching
import scaling
import side_by_side
import spreading
import upper_bound
from PIL import Image

import gridmix as gm

# The middle ends on cell edges at 250 cells, and the set S at a multiple of 4.
SMALL_SETTINGS = {"sharpness": (10, 20, 40), "res": 250}
SETTINGS = {
    published: {"published": ((10, 71), (50, 1858)), "res": 300, "stride": 12},
    scaling: {"large_sharpness": (10, 100, 1000), "sharpness": (10, 50), "res": 40},
    processes: SMALL_SETTINGS | {"coarse_res": 20, "steps": 8},
    reaching: SMALL_SETTINGS,
    spreading: SMALL_SETTINGS,
    upper_bound: SMALL_SETTINGS,
    lower_bound: SMALL_SETTINGS | {"res": 120},
    heat_bath: {"sites": 5},
    couplings: {"trial_count": 4, "sites": 4},
    side_by_side: {"samplers": {"Gibbs": gm.gibbs, "random walk": gm.rwm}, "at": (5,), "res": 40},
    optimal_scaling: {"factors": (0.6, 1, 1.6), "cells": {1: 60, 2: 30, 3: 18}},
    centring: {"noise_sds": (0.3, 3), "plotted_sds": (1,)},
    hypercube: {"sizes": (10, 100), "full_cube_size": 4},
}


def list_failed_sources(findings):
    return [finding.source for finding in findings if isinstance(finding, page.Claim) and not finding.holds]


def extract_structure(text):
    """Return the source and verdict of each row of the page `text`, and its headings and pictures."""
    rows = re.findall(r"^\| (.*?) \| .* \| (yes|no|\*\*.*) \|$", text, re.MULTILINE)
    return rows, re.findall(r"^[#!].*", text, re.MULTILINE)


def read_pages(output_directory):
    return "\n".join((output_directory / name).read_text(encoding="utf-8") for name in companion.PAGES)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("figures")
    with pytest.warns(gm.GridmixWarning, match="too coarse"):  # the funnel's neck, on so few cells
        status = companion.main(output_directory, SETTINGS)
    return status, output_directory, read_pages(output_directory)


def test_every_claim_holds_except_the_printed_gamma(generated):
    status, _, text = generated
    (row,) = [line for line in text.splitlines() if line.startswith("| ") and line.endswith("| no |")]
    assert "γ rounds to 0.263" in row
    assert "0.2622182" in row
    assert status == 0


def test_every_picture_is_on_the_page_and_not_blank(generated):
    _, output_directory, text = generated
    names = set(re.findall(r"\]\((.*\.png)\)", text))
    assert names == {path.name for path in output_directory.glob("*.png")}
    assert names >= {"densities.png", "tv-curves.png", "a2-law.png", "start-map.png"}
    for name in names:
        with Image.open(output_directory / name) as picture:
            assert picture.convert("L").histogram()[255] < 0.99 * math.prod(picture.size)


def test_symbols_do_not_break_the_tables(generated):
    for table in re.findall(r"(?:^\|.*\n)+", generated[2], re.MULTILINE):
        assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table.splitlines()}) == 1


def test_the_committed_page_has_the_scripts_rows_and_pictures(generated):
    assert extract_structure(read_pages(page.FIGURES_DIRECTORY)) == extract_structure(generated[2])
    assert {path.name for path in page.FIGURES_DIRECTORY.glob("*.png")} == {
        path.name for path in generated[1].glob("*.png")
    }


def test_a_wrong_published_value_fails_its_row_and_the_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(companion, "PAGES", {"README.md": ("", {"": (published,)})})
    altered = SETTINGS[published] | {"published": ((10, 70), (50, 1858))}
    assert companion.main(tmp_path, {published: altered}) == 1
    rows, _ = extract_structure((tmp_path / "README.md").read_text(encoding="utf-8"))
    assert [verdict for _, verdict in rows] == ["**NO, unexpectedly**", "yes", "yes"]
    assert "Computed: 71; 1,858" in capsys.readouterr().err


def test_domination_fails_with_the_chains_swapped(monkeypatch):
    chains = reaching.build_half_line_chains
    monkeypatch.setattr(reaching, "build_half_line_chains", lambda A, length: chains(A, length)[::-1])
    assert list_failed_sources(reaching.check_domination(20)) == ["Lemma 6", "Proposition 5"]


def test_too_short_a_half_line_fails():
    assert list_failed_sources(reaching.check_domination(20, length=1)) == ["Y′ and Z"]


def test_the_wrong_sampler_fails_the_metropolis_rule(monkeypatch):
    monkeypatch.setattr(gm, "metropolis", gm.gibbs)
    assert list_failed_sources(heat_bath.run_study(sites=4)) == ["Section 3.1"]


def test_the_wrong_optimum_fails_the_optimal_scaling():
    altered = optimal_scaling.run_study({1: (1.2, 0.233)}, factors=(0.5, 1, 2))
    assert list_failed_sources(altered) == ["Gelman, Roberts and Gilks (1996), second-hand"]


def test_the_wrong_limit_fails_the_scaling(monkeypatch):
    monkeypatch.setattr(scaling, "compute_brownian_mixing_time", lambda: 0.77)
    assert list_failed_sources(scaling.run_study(**SETTINGS[scaling])) == ["Theorems 1, 16"]


@pytest.mark.parametrize(("holds", "is_misprint", "status"), [(1, 0, 0), (0, 0, 1), (0, 1, 0), (1, 1, 1)])
def test_exit_status_of_a_script_reflects_its_verdicts(holds, is_misprint, status, tmp_path):
    with pytest.raises(SystemExit) as exit_info:
        page.report_findings(
            [page.Claim("Lemma", "A claim.", "a value", bool(holds), bool(is_misprint))], tmp_path
        )
    assert exit_info.value.code == status


def test_the_constants_match_their_reference_values():
    assert proof.compute_beta_4(delta=0) == pytest.approx(0.0506946, abs=1e-7)
    assert proof.compute_gamma(delta=0) == pytest.approx(0.2622182, abs=1e-7)
    assert scaling.compute_brownian_mixing_time() == pytest.approx(0.7589645, abs=1e-7)
