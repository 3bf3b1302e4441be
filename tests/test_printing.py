import io
import sys

import pytest

import gridmix as gm
from gridmix.printing import TRANSLITERATE


def test_only_unencodable_characters_are_transliterated():
    assert "χ² ≤ é 日".encode("cp1252", TRANSLITERATE).decode("cp1252") == "chi² <= é \\u65e5"


@pytest.mark.parametrize(("encoding", "sign"), [("cp1252", "<="), ("ascii", "<="), ("utf-8", "≤")])
def test_a_result_prints_in_any_encoding(encoding, sign, monkeypatch):
    chain = gm.gibbs(gm.Target(weights=[[1, 2], [3, 4]]))
    for result in (gm.mixing_time(chain), gm.compare({"gibbs": chain})):
        monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
        print(result, flush=True)
        assert f"TV {sign} 0.25" in stream.buffer.getvalue().decode(encoding)
