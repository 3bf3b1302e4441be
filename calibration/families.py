"""The registry of case families: name -> (case builder taking (random, index), case count per run)."""

import zlib

import constrained_families
import jump_families
import multimodal_families
import numpy as np
import sampler_families
import smooth_families
import tail_families

FAMILIES = (
    smooth_families.FAMILIES
    | constrained_families.FAMILIES
    | jump_families.FAMILIES
    | tail_families.FAMILIES
    | multimodal_families.FAMILIES
    | sampler_families.FAMILIES
)


def build_case(seed, family, index):
    """Return a case whose random stream depends only on the three arguments."""
    build_family_case, _ = FAMILIES[family]
    return build_family_case(np.random.default_rng([seed, zlib.crc32(family.encode()), index]), index)


def select_families(patterns):
    """Return the families that `patterns` name, in full or by kind (`jump`); all if there are no patterns."""
    selected = {}
    for pattern in patterns:
        matches = (
            [pattern]
            if pattern in FAMILIES
            else [name for name in FAMILIES if name.startswith(f"{pattern}_")]
        )
        if not matches:
            raise ValueError(f"unknown family {pattern!r}; choose from {', '.join(FAMILIES)}")
        selected |= dict.fromkeys(matches)
    return list(selected or FAMILIES)
