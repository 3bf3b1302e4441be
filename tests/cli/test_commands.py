import csv
import math
from pathlib import Path

import explicit
import numpy as np
import pytest
from PIL import Image

import gridmix as gm
from gridmix.solver_selection import FAMILIES


def test_evolve_prints_and_saves_its_result(run_command):
    outcome = run_command("evolve --A 50 --res 500")
    assert (outcome.status, outcome.errors) == (0, [])
    assert "t_mix = 1858" in outcome.out
    (directory,) = Path("runs").iterdir()
    assert str(directory) in outcome.out
    assert {path.name for path in directory.iterdir()} == {
        "run.npz",
        "summary.json",
        "tv.csv",
        "tv.png",
        "snapshots.png",
    }
    t, tv = np.loadtxt(directory / "tv.csv", delimiter=",", skiprows=1).T
    assert t.tolist() == list(range(1859))
    assert tv[[100, 1857, 1858]] == pytest.approx([0.7539851976, 0.2500587788, 0.2499314688], abs=1e-9)


def test_plot_draws_a_saved_run_again(run_command):
    run_command("evolve --A 3 --res 20 --observe u --animate --out here")
    pictures = [path for path in Path("here").iterdir() if path.suffix in (".png", ".gif")]
    before = {path: path.read_bytes() for path in pictures}
    for path in pictures:
        path.unlink()
    assert run_command("plot here").status == 0
    assert len(before) == 4
    assert {path: path.read_bytes() for path in pictures} == before
    with Image.open("here/animation.gif") as animation:
        assert animation.n_frames == len(gm.load("here").frame_steps) > 3


def test_default_directory_depends_on_settings_and_file_contents(run_json, monkeypatch):
    monkeypatch.setattr("gridmix.storage.folder.pictures_of", lambda _: {})
    Path("w.csv").write_text("1,2\n3,4\n")
    directories = [
        run_json(f"evolve --weights w.csv {extra_options}")["out"]
        for extra_options in ("", "", "--eps 0.1", "--start high")
    ]
    Path("w.csv").write_text("1,2\n3,5\n")
    assert directories[0] == directories[1]
    assert len({*directories, run_json("evolve --weights w.csv")["out"]}) == 4


@pytest.mark.parametrize("text", ["evolve --A 2 --res 9 --no-save", "mixing --A 2 --res 9"])
def test_no_save_and_mixing_write_no_files(run_command, text):
    assert run_command(text).status == 0
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("evolve --distance chi2,kl --observe u", "status t_mix steps tv chi2 kl observed"),
        (
            "mixing --refine --observe u --scan systematic",
            "status t_mix t_mix_bounds gap gap_per_sweep refined ess_per_step",
        ),
        ("mixing --update metropolis", "acceptance"),
        ("sweep --over eps=0.1,0.2", "rows exponent"),
        ("hitting --into u>0.5", "mean median steps survival"),
        ("couple --lag 2", "mean steps apart tv lag_bound"),
    ],
)
def test_every_command_has_its_json_keys_and_round_trips(run_json, text, keys):
    result = run_json(f"{text} --A 1 --res 7 --out here")
    assert {*keys.split(), "start", "shape", "settings"} <= result.keys()
    assert result["shape"] == [7, 7]
    assert gm.load("here").to_json() | {"out": "here"} == result
    assert list(Path("here").glob("*.png"))


def test_scan_options_apply_to_the_correct_axes(run_json):
    weights = np.random.default_rng(1).random((3, 5))
    np.savetxt("w.tsv", weights, delimiter="\t")
    for options, scan in (
        ("--scan-weights 0.3,0.7", {"scan_weights": [0.3, 0.7]}),
        ("--scan systematic --order v,u", {"order": [1, 0]}),
    ):
        result = run_json(f"evolve --weights w.tsv --start 2,1 --steps 6 --no-save {options}")
        laws = explicit.laws(explicit.gibbs_steps(weights, **scan), np.eye(15)[11], 6)
        assert result["tv"] == pytest.approx(explicit.tv(laws, weights), abs=1e-13)


def test_values_may_begin_with_a_minus_sign(run_json):
    result = run_json(
        "evolve --axis u=-4:4:40 --axis v=-2..2 --start -3,2 --no-save --log-density", "-(u^2+v^2)"
    )
    assert (result["start"], result["shape"]) == ([-2.9, 2], [40, 5])


def test_eps_may_be_a_formula(run_json):
    result = run_json("evolve --A 10 --eps 1/(2e) --no-save")
    assert (result["t_mix"], result["eps"]) == (93, 1 / (2 * math.e))


def test_parameter_may_be_used_only_by_observe(run_json):
    result = run_json("evolve --A 0 --res 10 --set c=0.3 --observe u<c --no-save")
    assert result["observed_stationary"] == pytest.approx(0.3)


def test_reducible_chain_reports_never_with_status_0(run_command):
    Path("w.csv").write_text("1,0\n0,1\n")
    outcome = run_command("evolve --weights w.csv")
    assert outcome.status == 0
    assert "never mixes" in outcome.out
    assert "0.5, 0.5" in outcome.out


def test_coarse_grid_warning_is_on_stderr_and_in_the_summary(run_command):
    outcome = run_command("evolve --A 250 --res 100 --steps 1 --no-save")
    assert "res 500" in outcome.errors[0]
    assert "res 500" in outcome.out


def test_kernels_and_labelled_matrices(run_json):
    Path("oz.csv").write_text(",rain,nice,snow\nrain,1/2,1/4,1/4\nnice,1/2,0,1/2\nsnow,1/4,1/4,1/2\n")
    assert run_json("hitting --matrix oz.csv --start rain --into x==2")["mean"] == pytest.approx(10 / 3)
    assert run_json("mixing --kernel exp(-A^2*(x-y)^2) --A 10 --res 500")["t_mix"] == 35


def test_a_sweep_reports_a_failed_point_in_its_row(run_json):
    result = run_json("sweep --over A=10,-1,50 --jobs 2 --out here")
    assert [row["t_mix"] for row in result["rows"]] == [71, None, 1858]
    assert "at least 0" in result["rows"][1]["error"]
    assert result["exponent"] == pytest.approx(math.log(1858 / 71) / math.log(5))


def test_a_swept_value_that_looks_like_a_formula_stays_text(run_json):
    Path("=$a_$.csv").write_text("1,2\n2,3\n")
    run_json("sweep --model ising --over graph==$a_$.csv,path:3 --over beta=0.1,0.2 --out here")
    with Path("here/sweep.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["graph"] for row in rows] == ["'=$a_$.csv"] * 2 + ["path:3"] * 2
    assert rows[0]["t_mix"] == rows[2]["t_mix"] != ""


def test_help_lists_every_method(run_command):
    help_text = run_command("mixing --help").out
    assert all(name in help_text for family in FAMILIES for name in family)


def test_models_lists_every_built_in(run_json, run_command):
    models = run_json("models")
    assert {
        "diagonal",
        "product",
        "normal",
        "beta-binomial",
        "banana",
        "funnel",
        "mixture",
        "witch-hat",
    } <= models.keys()
    assert models["ising"]["parameters"].keys() == {"graph", "beta", "field"}
    assert all(name in run_command("models").out for name in models)


@pytest.mark.parametrize("extra_options", ["", "--observe u", "--distance kl"])
def test_the_last_snapshot_is_at_t_mix(run_json, extra_options):
    assert run_json(f"evolve --A 10 --no-save {extra_options}")["at"][-1] == 71


def test_labels_can_name_the_set_to_hit(run_json):
    Path("oz.csv").write_text("rain,nice,snow\n1/2,1/4,1/4\n1/2,0,1/2\n1/4,1/4,1/2\n")
    means = [
        run_json(f"hitting --matrix oz.csv --no-save --into {into}")["mean"] for into in ("nice", "nice,snow")
    ]
    assert means == pytest.approx([4, 2])


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("--over A=50,250,1000", "goes like A^2.00"),
        ("--model hypercube-weight --over n=10,100,1000", "no power law"),
    ],
)
def test_a_sweep_claims_a_power_law_only_if_the_local_slopes_agree(run_command, text, expected_text):
    assert expected_text in run_command(f"sweep --no-save {text}").out


@pytest.mark.parametrize(
    ("formula", "is_cut"), [("u^2+v^2<1", False), ("u^2+v^2<1.5", True), ("sqrt(1-u^2)*exp(-v^2)", True)]
)
def test_truncation_note_appears_only_if_support_exceeds_the_grid(run_json, formula, is_cut):
    notes = run_json(f"evolve --axis u=-1:1 --axis v=-1:1 --start mode --no-save --density {formula}")[
        "notes"
    ]
    assert any("cut off" in note for note in notes) == is_cut


@pytest.mark.parametrize("extra_options", ["", "--distance chi2"])
def test_rounding_is_not_printed_as_a_distance(run_command, extra_options):
    # From the centre, the slowest eigenvector's coefficient is only rounding error.
    out = run_command(
        f"evolve --A 10 --res 101 --start 0.5,0.5 --steps 5000 --at 400 --no-save {extra_options}"
    ).out
    rows = {expected_text[0]: expected_text[1:] for expected_text in map(str.split, out.splitlines())}
    assert rows["5000"] == ["<", "1e-12", *["<", "1e-24"] * bool(extra_options)]
    assert len(rows["400"][0]) == len("1.23e-10")
