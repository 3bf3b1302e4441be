"""Hints for unknown function names. They correct spelling, and never suggest a different function."""

import re
from collections.abc import Iterable
from itertools import takewhile

from gridmix.formulas.functions import FUNCTIONS, INTERNAL_FUNCTIONS

DISTRIBUTION_SUFFIXES = ("_lpdf", "_lpmf", "_lupdf", "_lupmf", "_lcdf", "_lccdf", "_cdf")

_PUBLIC_NAMES = [name for name in FUNCTIONS if name not in INTERNAL_FUNCTIONS]
# Each suffix of a continuous distribution, paired with its discrete counterpart.
_EQUIVALENT_SUFFIXES = {"_lpdf": "_lpmf", "_lpmf": "_lpdf", "_lupdf": "_lupmf", "_lupmf": "_lupdf"}
# Other libraries' names for functions that take the same arguments here.
_SYNONYMS = {"sigmoid": "inv_logit", "logistic": "inv_logit", "softplus": "log1p_exp", "gammaln": "lgamma"}
_SYNONYMS |= {"loggamma": "lgamma", "betaln": "lbeta", "logaddexp": "log_sum_exp", "ndtr": "Phi"}
_SYNONYMS |= {"arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh", "arctan2": "atan2", "power": "pow"}
_SYNONYMS |= {"maximum": "max", "minimum": "min", "ifelse": "where", "ceiling": "ceil", "xlogy": "lmultiply"}


def suggest_function(name: str) -> str:
    """Return the hint for an error about a call of the unknown function `name`."""
    if name.lower() in _SYNONYMS:
        return f"did you mean {_SYNONYMS[name.lower()]}?"
    family, suffix = _split_suffix(name)
    families = dict.fromkeys(base for base, other_suffix in map(_split_suffix, _PUBLIC_NAMES) if other_suffix)
    if not suffix:
        # A name one edit away is often a different function: sinc, erfi, normpdf, inv_erf, log_sub_exp.
        scalar_names = (other for other in _PUBLIC_NAMES if not _split_suffix(other)[1])
        if matches := find_misspellings(name, scalar_names, allow_edit=False):
            return f"did you mean {' or '.join(matches)}? for a product write {name}*(…)"
        family = next((base for base in (name, name.rpartition("_")[0]) if base in families), "")
    if not (matches := find_misspellings(family, families)):
        if suffix:
            return f"no distribution is named {family}; write out its formula, or use one in docs/formulas.md"
        return f"use a function in docs/formulas.md, or for a product write {name}*(…)"
    for other_suffix in (suffix, _EQUIVALENT_SUFFIXES.get(suffix, "")):
        if other_suffix and matches[0] + other_suffix in FUNCTIONS:
            return f"did you mean {matches[0]}{other_suffix}?"
    available = [
        other_suffix for other_suffix in DISTRIBUTION_SUFFIXES if matches[0] + other_suffix in FUNCTIONS
    ]
    return f"the distribution {matches[0]} has only the suffixes {', '.join(available)}"


def _split_suffix(name: str) -> tuple[str, str]:
    suffix = next(
        (other_suffix for other_suffix in DISTRIBUTION_SUFFIXES if name.lower().endswith(other_suffix)), ""
    )
    return name[: len(name) - len(suffix)], suffix


def find_misspellings(name: str, candidates: Iterable[str], *, allow_edit: bool = True) -> list[str]:
    """Return the `candidates` that differ from `name` only in case or underscores, or else by one typo.

    A typo is a transposition of adjacent letters or, if `allow_edit`, one insertion, deletion or
    substitution.
    """
    misspelling, spellings = (
        _normalize_name(name),
        {candidate: _normalize_name(candidate) for candidate in candidates},
    )
    exact = [candidate for candidate, spelling in spellings.items() if spelling == misspelling]
    if name == "phi":  # conventionally the normal density, where Phi is the distribution function
        return []
    return exact or [
        candidate for candidate, spelling in spellings.items() if _is_typo(misspelling, spelling, allow_edit)
    ]


def _normalize_name(name: str) -> str:
    return name.lower().replace("_", "")


def _is_typo(misspelling: str, spelling: str, allow_edit: bool) -> bool:
    """Return whether `misspelling` is one typo from `spelling`, as `find_misspellings` defines it.

    The first letter, the digits and any letter after a digit must match, since they distinguish functions
    such as lgamma, log2 and log1p.
    """
    if misspelling[:1] != spelling[:1] or re.findall(r"\d.?", misspelling) != re.findall(r"\d.?", spelling):
        return False
    common_prefix = takewhile(lambda pair: pair[0] == pair[1], zip(misspelling, spelling, strict=False))
    index = len(list(common_prefix))
    first, second = misspelling[index:], spelling[index:]
    if first[:2] == second[:2][::-1] and first[2:] == second[2:]:
        return True
    is_one_edit = first[1:] in (second, second[1:]) or first == second[1:]
    return allow_edit and is_one_edit
