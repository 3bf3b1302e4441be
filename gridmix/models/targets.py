"""Targets on intervals and integers. Without `res`, each gets enough cells to resolve its density."""

import math
from typing import TypedDict, Unpack

from gridmix import checks
from gridmix.errors import InputError
from gridmix.grids.grid import MAX_AXES, Axis, Grid, Integers, Interval
from gridmix.grids.resolution import USUAL_RES
from gridmix.targets.target import Target

MAX_PARAMETER = 1e100  # in magnitude, so that a sum of products of two parameters cannot overflow


class _DensityOptions(TypedDict, total=False):
    """The arguments of `Target` that define a model's density."""

    density: str
    log_density: str
    log_ridge: str
    boxed: bool


def _build_model(
    name: str, axes: dict[str, Axis], parameters: dict[str, float], **options: Unpack[_DensityOptions]
) -> Target:
    """Build a target whose settings record the model's `name` in place of its formula."""
    target = Target(Grid(axes), parameters=parameters, **options)
    return target.replace(settings={"model": name, "set": target.parameters})


def _resolve_box(box: float | None, res: int | None, default: float) -> dict[str, float]:
    """Return the parameter `box` as a dict, which is empty if neither `box` nor `res` bounds the model."""
    if box is None:
        return {} if res is None else {"box": default}
    return {"box": checks.positive(box, "box")}


def _build_centred_axes(box: float = math.inf, *, res: int | None = None) -> dict[str, Axis]:
    return dict.fromkeys("uv", Interval(-box, box, res))


def _build_unit_square_axes(res: int | None) -> dict[str, Axis]:
    return dict.fromkeys("uv", Interval(0, 1, res))


def validate_sharpness(A: float) -> float:
    """Return `A` as a float if it is between 0 and `MAX_PARAMETER`, and raise otherwise."""
    if (A := checks.real(A, "A", least=0)) > MAX_PARAMETER:
        raise InputError(f"A is {A:g}; give at most {MAX_PARAMETER:g}")
    return A


def choose_diagonal_resolution(A: float, res: int | None) -> int:
    """Return `res`, or by default cells at most 1/(2A) wide, which give `t_mix` to within 0.02%."""
    return max(USUAL_RES, math.ceil(2 * A)) if res is None else res


def diagonal(A: float = 50, res: int | None = None) -> Target:
    """Density exp(−A²(u − v)²) on the unit square; Gibbs mixes in about 0.76·A² steps (order by Gerencsér).

    Parameters
    ----------
    A : float
        Sharpness of the ridge along the diagonal, at least 0.
    res : int, optional
        Cells per axis. The default is the larger of 500 and 2A.

    Returns
    -------
    Target
        A target on the axes `u` and `v`.

    Examples
    --------
    >>> gm.evolve(gm.gibbs(gm.models.diagonal(A=10)), start=(0, 0)).t_mix
    71
    """
    A = validate_sharpness(A)
    axes = _build_unit_square_axes(choose_diagonal_resolution(A, res))
    target = _build_model("diagonal", axes, {"A": A}, log_ridge="-(A*d)^2")
    return target.replace(has_usual_cells=res is None)


def product(A: float = 50, res: int | None = None) -> Target:
    """Density exp(−A²(u − ½)²) on the unit square; axis-aligned, so Gibbs mixes in O(1) steps (Gerencsér).

    Parameters
    ----------
    A : float
        Sharpness of the ridge along u = ½, at least 0.
    res : int, optional
        Cells per axis. The default is an adaptive grid.

    Returns
    -------
    Target
        A target on the axes `u` and `v`, which are independent.

    Examples
    --------
    >>> gm.mixing_time(gm.gibbs(gm.models.product(A=10, res=100))).t_mix
    3
    """
    axes, parameters = _build_unit_square_axes(res), {"A": validate_sharpness(A)}
    return _build_model("product", axes, parameters, log_density="-(A*(u - 0.5))^2", boxed=False)


def normal(rho: float = 0.9, box: float | None = None, res: int | None = None) -> Target:
    """Standard bivariate normal with correlation rho; a Gibbs sweep contracts by rho² (Liu, Wong and Kong).

    Parameters
    ----------
    rho : float
        Correlation, strictly between −1 and 1.
    box : float, optional
        Truncates the density to [−box, box]². The default is no truncation, or 8 if `res` is given.
    res : int, optional
        Cells per axis. The default is an adaptive grid.

    Returns
    -------
    Target
        A target on the axes `u` and `v`.

    Examples
    --------
    >>> chain = gm.gibbs(gm.models.normal(rho=0.5, res=60))
    >>> print(f"{gm.spectrum(chain).gap:.4f}")  # (1 − rho)/2 for the random scan
    0.2500
    """
    if abs(rho := checks.real(rho, "rho")) >= 1:
        raise InputError(f"rho is {rho:g}; give a correlation strictly between -1 and 1")
    truncation, formula = _resolve_box(box, res, 8.0), "-(u^2 - 2*rho*u*v + v^2) / (2*(1 - rho^2))"
    axes = _build_centred_axes(**truncation, res=res)
    return _build_model("normal", axes, {"rho": rho} | truncation, log_density=formula)


def beta_binomial(n: int = 100, a: float = 1, b: float = 1, res: int | None = None) -> Target:
    """Joint distribution of k ~ Binomial(n, p) and p ~ Beta(a, b) (Diaconis, Khare and Saloff-Coste).

    Parameters
    ----------
    n : int
        Number of trials, at least 0.
    a, b : float
        Positive shape parameters of the prior of `p`.
    res : int, optional
        Cells on the axis `p`. The default is an adaptive grid.

    Returns
    -------
    Target
        A target on the integer axis `k` and the interval `p`.

    Examples
    --------
    >>> gm.models.beta_binomial(n=3, res=200).marginal("k").round(3).tolist()
    [0.25, 0.25, 0.25, 0.25]
    """
    n = checks.whole(n, "n", least=0)
    parameters = {"n": n, "a": checks.positive(a, "a"), "b": checks.positive(b, "b")}
    axes: dict[str, Axis] = {"k": Integers(0, n), "p": Interval(0, 1, res)}
    formula = "binom(n, k) * p^(k+a-1) * (1-p)^(n-k+b-1)"
    return _build_model("beta-binomial", axes, parameters, density=formula, boxed=False)


def banana(b: float = 0.5, res: int | None = None, box: float | None = None) -> Target:
    """Standard normal bent along the parabola v = b·(u² − 1) (after Haario, Saksman and Tamminen).

    Parameters
    ----------
    b : float
        Curvature of the parabola.
    res : int, optional
        Cells per axis. The default is an adaptive grid.
    box : float, optional
        Truncates u to [−box, box], and v to the parabola's range there, extended by `box` at either end. The
        default is no truncation, or 5 if `res` is given.

    Returns
    -------
    Target
        A target on the axes `u` and `v`.

    Examples
    --------
    >>> gm.models.banana(b=0.5, res=100).grid.edges("v")[[0, -1]].tolist()
    [-5.5, 17.0]
    """
    b, axes = checks.real(b, "b"), _build_centred_axes()
    if truncation := _resolve_box(box, res, 5.0):
        half_width = truncation["box"]
        low, high = sorted((-b, (half_width * half_width - 1) * b))
        axes = {
            "u": Interval(-half_width, half_width, res),
            "v": Interval(low - half_width, high + half_width, res),
        }
    parameters = {"b": b} | (truncation if box is not None else {})
    return _build_model("banana", axes, parameters, log_density="-u^2/2 - (v - b*(u^2 - 1))^2/2")


def funnel(sd: float = 3, box: float | None = None, res: int | None = None) -> Target:
    """Neal's funnel: v is normal with standard deviation sd, and u is normal with variance exp(v).

    Parameters
    ----------
    sd : float
        Positive standard deviation of `v`.
    box : float, optional
        Truncates u to [−box, box] and v to [−3·sd, 3·sd]. The default is no truncation, or 30 if `res` is
        given.
    res : int, optional
        Cells per axis. The default is an adaptive grid.

    Returns
    -------
    Target
        A target on the axes `u` and `v`.

    Examples
    --------
    >>> gm.models.funnel(sd=0.5, box=6, res=90).grid.edges("v")[[0, -1]].tolist()
    [-1.5, 1.5]
    """
    sd, axes = checks.positive(sd, "sd"), _build_centred_axes()
    if truncation := _resolve_box(box, res, 30.0):
        half_width = truncation["box"]
        axes = {"u": Interval(-half_width, half_width, res), "v": Interval(-3 * sd, 3 * sd, res)}
    formula = "-(v/sd)^2/2 - v/2 - u^2*exp(-v)/2"
    return _build_model("funnel", axes, {"sd": sd} | truncation, log_density=formula)


def mixture(c: float = 3, box: float | None = None, res: int | None = None) -> Target:
    """Equal mixture of two standard bivariate normals, centred at ±(c, c).

    Parameters
    ----------
    c : float
        Offset of each component along both axes.
    box : float, optional
        Truncates the density to [−box, box]². The default is no truncation or, if `res` is given, the larger
        of 12 and abs(c) + 5.
    res : int, optional
        Cells per axis. The default is an adaptive grid.

    Returns
    -------
    Target
        A target on the axes `u` and `v`.

    Examples
    --------
    >>> gm.evolve(gm.gibbs(gm.models.mixture(c=3, res=120)), start=(-2.9, -2.9)).t_mix
    335
    """
    c = checks.real(c, "c")
    truncation = _resolve_box(box, res, max(12.0, abs(c) + 5))
    axes = _build_centred_axes(**truncation, res=res)
    formula = "exp(-((u - c)^2 + (v - c)^2)/2) + exp(-((u + c)^2 + (v + c)^2)/2)"
    return _build_model("mixture", axes, {"c": c} | truncation, density=formula)


def witch_hat(sd: float = 0.02, brim: float = 0.05, res: int | None = None) -> Target:
    """Mixture of a narrow normal peak and a uniform brim of weight `brim` on the unit square (Matthews).

    Parameters
    ----------
    sd : float
        Positive standard deviation of the peak, which is at (½, ½).
    brim : float
        Mixture weight of the uniform component, from 0 to 1.
    res : int, optional
        Cells per axis. The default is the larger of 500 and √2/sd.

    Returns
    -------
    Target
        A target on the axes `u` and `v`.

    Examples
    --------
    >>> gm.models.witch_hat(sd=0.02).grid.shape
    (500, 500)
    """
    sd, brim = checks.positive(sd, "sd"), checks.real(brim, "brim", least=0)
    if brim > 1:
        raise InputError(f"brim is {brim:g}; give a weight between 0 and 1")
    # The default resolution is set from sd, because an initial grid of `USUAL_RES` cells could miss the peak.
    default_res = max(USUAL_RES, math.ceil(math.sqrt(2) / max(sd, 1 / MAX_PARAMETER)))
    axes = _build_unit_square_axes(default_res if res is None else res)
    formula = "brim + (1 - brim) * exp(-((u - 0.5)^2 + (v - 0.5)^2) / (2*sd^2)) / (2*pi*sd^2)"
    target = _build_model("witch-hat", axes, {"sd": sd, "brim": brim}, density=formula, boxed=False)
    return target.replace(has_usual_cells=res is None)


def chain_diagonal(A: float = 10, dim: int = 3, res: int | None = None) -> Target:
    """Density exp(−A²·Σ(xᵢ − xᵢ₊₁)²) on the unit cube: the diagonal model in `dim` variables.

    Parameters
    ----------
    A : float
        Sharpness of the ridge along the diagonal, at least 0.
    dim : int
        Number of variables, at least 2.
    res : int, optional
        Cells per axis. The default is an adaptive grid.

    Returns
    -------
    Target
        A target on the axes `x1`, `x2`, ….

    Examples
    --------
    >>> gm.models.chain_diagonal(A=2, dim=3, res=9).grid.shape
    (9, 9, 9)
    """
    if (dim := checks.whole(dim, "dim", least=2)) > MAX_AXES:
        raise InputError(f"dim is {dim}; give at most {MAX_AXES}")
    axes: dict[str, Axis] = {f"x{k}": Interval(0, 1, res) for k in range(1, dim + 1)}
    formula = f"-A^2 * ({' + '.join(f'(x{k} - x{k + 1})^2' for k in range(1, dim))})"
    parameters = {"A": validate_sharpness(A), "dim": dim}
    return _build_model("chain-diagonal", axes, parameters, log_density=formula, boxed=False)
