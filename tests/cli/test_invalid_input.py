import json
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("text", "status", "expected_text"),
    [
        ("evolve --A -1", 2, "at least 0"),
        ("evolve --A nan", 2, "A is not a number"),
        ("evolve --A fifty", 2, "A is not a number"),
        ("evolve --A 3 --A 4", 2, "--A is given 2 times"),
        ("evolve --at 3 --at 4", 2, "with commas"),
        ("mixing --eps 0.1 --eps 0.2", 2, "--eps is given 2 times"),
        ("plot x --out a --out b", 2, "--out is given 2 times"),
        ("evolve --res 0", 2, "res"),
        ("evolve --res 2.5", 2, "whole number"),
        ("evolve --eps 1", 2, "between 0 and 1"),
        ("evolve --eps 0", 2, "between 0 and 1"),
        ("evolve --start 2,0", 2, "off the grid"),
        ("evolve --start lwo", 2, "low, high"),
        ("evolve --steps 5 --at 9", 2, "after the last step"),
        ("evolve --out /dev/null/x", 2, "cannot write"),
        ("evolve --out x --no-save", 2, "--no-save"),
        ("evolve --modle normal", 2, "--model"),
        ("evolve --model nromal", 2, "did you mean normal"),
        ("evolve --model normal --A 3", 2, "rho, box"),
        ("evolve --model normal --density u", 2, "give one of them"),
        ("evolve --model ising --res 9", 2, "no interval"),
        ("evolve --model diagonal-scalar --scan systematic", 2, "--scan"),
        ("evolve --set res=3", 2, "use --res"),
        ("evolve --set A", 2, "NAME=VALUE"),
        ("evolve --A 3 --set A=4", 2, "twice"),
        ("evolve --density u*e --set e=2", 2, "reserved"),
        ("evolve --density u --set u=2", 2, "reserved"),
        ("evolve --density exp(-x)", 2, "diverges as x → -inf"),
        ("evolve --density u --axis u=1", 2, "u=0:1"),
        ("evolve --density u-v", 2, "negative at u ="),
        ("evolve --density 9^9^9^9", 2, "infinite"),
        ("evolve --weights absent.csv", 2, "absent.csv"),
        ("hitting", 2, "--into"),
        ("hitting --A 1 --res 9 --into u>2", 2, "no cell"),
        ("sweep --over B=1,2", 2, "choose from A, res, eps"),
        ("sweep --over A=10:100:10", 2, "commas"),
        ("sweep --over A=1,2 --start 5,5", 2, "off the grid"),
        ("plot absent", 2, "cannot be opened"),
        ("evolve --density u --res 1000000", 3, "use res"),
        ("evolve --model ising --set graph=torus:7x7", 3, "states"),
        ("evolve --A 1e15", 3, "use res"),
        ("evolve --eps 1e-20", 3, "at least 1e-12"),
        ("couple --A 5", 3, "res 32 would fit"),
    ],
)
def test_invalid_input_gives_one_line_error_and_writes_nothing(run_command, text, status, expected_text):
    outcome = run_command(text)
    (line,) = outcome.errors
    assert (outcome.status, outcome.out) == (status, "")
    assert expected_text in line
    assert ";" in line  # the cause, then the fix
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    "text",
    [
        "evolve --density u+v --res 30000",
        "evolve --model chain-diagonal --res 2000",
        "evolve --model hypercube --set n=30",
        "evolve --model hypercube-weight --set n=1e9",
        "evolve --kernel 1 --res 100000",
        "evolve --A 5e7",
        f"evolve --density {'(' * 300}u{')' * 300}",
        f"evolve --density {'+'.join(['u'] * 15_000)}",
    ],
    ids=lambda text: text[:50],
)
def test_oversized_input_is_rejected_within_memory_and_cpu_limits(spawn, text):
    set_limits = (
        "import resource as r; r.setrlimit(r.RLIMIT_AS, (6 << 30,) * 2); r.setrlimit(r.RLIMIT_CPU, (20, 20))"
    )
    child = spawn(text, set_limits)
    (line,) = child.communicate(timeout=120)[1].splitlines()
    assert child.returncode == 3
    assert "ran out of memory" not in line


numbers = st.from_regex(
    r"0|1|-1|2|3|\.5|-0\.25|1e-300|1e300|1e-9|1/3|pi|nan|inf|1e999|x|1,5|", fullmatch=True
)
arbitrary_text = st.text("0123456789.:,=-e()[] uv\0é$", max_size=8)
ranges = st.one_of(
    st.tuples(numbers, numbers).map(":".join),
    st.tuples(numbers, numbers, numbers).map(":".join),
    st.tuples(numbers, numbers).map("..".join),
    st.sampled_from(["0:1:3", "-2..2", "0:1", "-1:1:1"]),
    arbitrary_text,
)
starts = st.one_of(
    st.sampled_from(["low", "high", "mode", "uniform", "stationary", "worst", "bulk", "."]),
    st.lists(numbers, max_size=3).map(",".join),
    arbitrary_text,
)


def check_outcome(outcome):
    if outcome.status == 0:
        assert all(
            math.isfinite(value) and -1e-12 <= value <= 1 + 1e-12 for value in json.loads(outcome.out)["tv"]
        )
    else:
        assert outcome.status in (2, 3)
        assert [line for line in outcome.errors if "warning" not in line] == outcome.errors[-1:]
        assert outcome.errors[-1].startswith("gridmix: error: ")


@settings(max_examples=300)
@given(axis=ranges, start=starts)
def test_any_axis_and_start_give_a_result_or_one_line_error(run_command, axis, start):
    text = "evolve --log-density -abs(u)-v^2 --axis v=0:1 --res 4 --steps 3 --no-save --json"
    check_outcome(run_command(text, "--axis", f"u={axis}", "--start", start))


terms = st.recursive(
    st.sampled_from(["u", "v", "0", "1", "2", "1e308", "1e-308", "-1", "pi"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "^", "<", "and"]), inner).map(
            lambda parts: f"({' '.join(parts)})"
        ),
        st.tuples(st.sampled_from(["exp", "log", "sqrt", "gamma", "tan", "-"]), inner).map(
            lambda parts: "{}({})".format(*parts)
        ),
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(
    kind=st.sampled_from(["--density", "--log-density"]),
    formula=terms,
    update=st.sampled_from(["heat-bath", "metropolis"]),
)
def test_any_formula_gives_a_result_or_one_line_error(run_command, kind, formula, update):
    text = f"evolve --axis u=-1:2:6 --axis v=0..2 --steps 3 --no-save --json --update {update} {kind}"
    check_outcome(run_command(text, formula))
