"""The assertion for the errors that invalid input raises."""

from contextlib import contextmanager

import pytest

import gridmix as gm


@contextmanager
def refused(match, kind=gm.InputError):
    """Assert that the block raises `kind`, with a one-line "cause; hint" message that matches `match`."""
    with pytest.raises(kind, match=match) as exception_info:
        yield exception_info
    assert "\n" not in str(exception_info.value)
    assert "; " in str(exception_info.value)
