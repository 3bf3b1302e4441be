"""Small random chains of every kind, with explicit matrices and extended-precision reference solutions."""

import warnings
from dataclasses import dataclass
from functools import cache, cached_property, reduce

import explicit
import mpmath
import numpy as np

import gridmix as gm

_FLUSH_THRESHOLD = np.longdouble(1e-300) ** 4  # products of smaller numbers underflow, which is slow

SAMPLER_KINDS = ("band", "ridge", "one-axis", "three-axes", "ising", "metropolis", "flips", "mixed")
MATRIX_KINDS = ("kernel", "reversible", "drifting", "periodic", "reducible", "transient")
KINDS = (
    *SAMPLER_KINDS,
    *(f"{kind}/systematic" for kind in SAMPLER_KINDS if kind != "one-axis"),
    *MATRIX_KINDS,
)


@dataclass
class Case:
    """A chain and its explicit matrices.

    Each of `transitions` updates one axis, `scan_probabilities[t]` weights them, and `starts` is the support.
    """

    chain: gm.Chain
    transitions: list
    scan_probabilities: np.ndarray
    target: np.ndarray
    starts: np.ndarray

    @cached_property
    def steps(self):
        return [np.average(self.transitions, axis=0, weights=row) for row in self.scan_probabilities]

    @cached_property
    def _squares(self):
        return [reduce(np.matmul, [step.astype(np.longdouble) for step in self.steps])]

    def get_square(self, level):
        """Return the matrix of 2**`level` periods. Renormalising the rows preserves tiny probabilities."""
        while len(self._squares) <= level:
            product = self._squares[-1] @ self._squares[-1]
            self._squares.append(product * (product > _FLUSH_THRESHOLD) / product.sum(axis=1, keepdims=True))
        return self._squares[level]

    def power(self, t):
        """Return the matrix of the first `t` steps."""
        periods, remainder = divmod(t, len(self.steps))
        squares = [self.get_square(level) for level in range(periods.bit_length()) if periods >> level & 1]
        return reduce(np.dot, squares + self.steps[:remainder], np.eye(len(self.target), dtype=np.longdouble))

    def tv(self, t):
        """Return TV at step `t` from every cell."""
        return explicit.tv(self.power(t), self.target).astype(float)

    def stopped(self, inside):
        """Return this case with the cells of the mask `inside` made absorbing."""
        transitions = [
            np.where(inside[:, None], np.eye(len(inside)), transition) for transition in self.transitions
        ]
        return Case(None, transitions, self.scan_probabilities, self.target, self.starts)

    def point(self, cell):
        return self.chain.grid.point(int(cell))

    def find_cell(self, point):
        return self.chain.grid.cell(point)


def build_integer_grid(shape):
    return gm.Grid({name: gm.Integers(0, size - 1) for name, size in zip("uvw", shape, strict=False)})


def build_sampler_case(target, weights, updates=None, *, systematic=False, random=None):
    """Return the sampler of `target`, whose masses are `weights`. `random` draws the scan's parameters."""
    axes, updates = weights.ndim, updates or ["heat-bath"] * weights.ndim
    transitions = [
        explicit.heat_bath_move(weights, k)
        if update == "heat-bath"
        else explicit.metropolis_move(weights, k, lambda d, k=k: (abs(d) == 1) / min(2, weights.shape[k] - 1))
        for k, update in enumerate(updates)
    ]
    if systematic:
        order = random.permutation(axes) if random else np.arange(axes)
        scan = {"scan": "systematic", "order": [target.grid.names[k] for k in order]}
        scan_probabilities = np.eye(axes)[order]
    else:
        scan_weights = random.uniform(0.2, 1, axes) if random else np.ones(axes)
        scan, scan_probabilities = {"scan_weights": scan_weights}, scan_weights[None] / scan_weights.sum()
    chain = gm.metropolis(target, update=updates, **scan)
    return Case(
        chain, transitions, scan_probabilities, weights.ravel() / weights.sum(), np.flatnonzero(weights)
    )


def of_weights(weights, updates=None, **scan):
    weights = np.asarray(weights, dtype=float)
    return build_sampler_case(
        gm.Target(build_integer_grid(weights.shape), weights=weights), weights, updates, **scan
    )


def of_matrix(matrix, chain=None):
    matrix = matrix / matrix.sum(axis=1, keepdims=True)
    size = len(matrix)
    case = Case(
        chain or gm.from_matrix(matrix), [(matrix + np.eye(size)) / 2], np.eye(1), np.ones(size), None
    )
    # With several closed classes the target is a convention, and no test compares with it.
    return Case(case.chain, [matrix], np.eye(1), case.power(2**1500)[0].astype(float), np.arange(size))


@cache
def draw(kind, seed):
    """Return a random case. `seed` selects zeros, and a range of 1, 8, 30 or 200 orders of magnitude."""
    random, (kind, _, systematic) = np.random.default_rng([seed, KINDS.index(kind)]), kind.partition("/")
    scan, span = {"systematic": bool(systematic), "random": random}, (1, 8, 30, 200)[seed % 4]

    def draw_weights(*shape, zeros=0.3 * (seed % 3 == 1)):
        values = 10 ** -random.uniform(0, span, shape) * (random.random(shape) >= zeros)
        values.flat[random.integers(values.size)] = 1.0
        return values

    with warnings.catch_warnings(action="ignore", category=gm.GridmixWarning):
        if kind in MATRIX_KINDS:
            return _draw_matrix_case(kind, draw_weights, int(random.integers(3, 8)))
        if kind == "ridge":
            size = int(random.integers(3, 6))
            profile = draw_weights(2 * size - 1)
            target = gm.Target(
                build_integer_grid((size, size)), ridge=lambda d: profile[np.rint(d).astype(int) + size - 1]
            )
            return build_sampler_case(
                target, profile[np.subtract.outer(range(size), range(size)) + size - 1], **scan
            )
        if kind == "ising":
            beta, field = random.uniform(-0.2, 0.4) * span, random.uniform(0, 0.3)
            s = 2 * np.indices((2,) * 4) - 1
            logs = beta * (s[0] * s[1] + s[1] * s[2] + s[2] * s[3]) + field * s.sum(axis=0)
            return build_sampler_case(
                gm.models.ising("path:4", beta, field), np.exp(logs - logs.max()), **scan
            )
        shape, updates = {
            "band": (random.integers(2, 6, 2), None),
            "one-axis": ((5,), ["metropolis" if seed % 5 else "heat-bath"]),
            "three-axes": (random.permutation([2, 3, 3]), None),
            "metropolis": (random.integers(3, 5, 2), ["metropolis"] * 2),
            "flips": ((2, 2, 2), ["metropolis"] * 3),
            "mixed": (random.integers(2, 5, 2), ["metropolis", "heat-bath"]),
        }[kind]
        return of_weights(draw_weights(*shape), updates, **scan)


def _draw_matrix_case(kind, draw_weights, size):
    matrix, ring = draw_weights(size, size), np.roll(np.diag(draw_weights(size, zeros=0)), 1, axis=1)
    if kind == "kernel":
        matrix += ring
        density = lambda x, y: matrix[np.rint(x).astype(int), np.rint(y).astype(int)]  # noqa: E731
        return of_matrix(matrix, gm.from_kernel(gm.Integers(0, size - 1), density))
    matrix += ring
    if kind == "reversible":
        matrix = matrix + matrix.T
    elif kind == "periodic":
        matrix = np.kron(np.roll(np.eye(3), 1, axis=1), np.ones((2, 2))) * draw_weights(6, 6, zeros=0)
    elif kind != "drifting":
        matrix[-2:], matrix[-2:, -2:] = 0.0, draw_weights(2, 2, zeros=0)
        if kind == "reducible":
            matrix[0] = np.eye(size)[0]
    return of_matrix(matrix)


def wells(depths, *, systematic=False):
    """Return a Gibbs sampler with modes on the diagonal, joined by cells whose weights are `depths`."""
    weights = np.diag(1 + np.arange(len(depths) + 1.0) / 2) + np.diag(depths, 1)
    return of_weights(weights, systematic=systematic)


def precise(matrix):
    """Return `matrix` for mpmath, with its rows renormalised to preserve tiny exit probabilities."""
    converted = mpmath.matrix(matrix.tolist())
    for k in range(len(matrix)):
        converted[k, :] /= mpmath.fsum(converted[k, :])
    return converted


def _build_precise_period(case, cells):
    return reduce(
        lambda left, right: left * right, (precise(step[np.ix_(cells, cells)]) for step in case.steps)
    )


def compute_gap(case):
    """Return the spectral gap per step, in 400-digit arithmetic."""
    with mpmath.workdps(400):
        values = mpmath.eig(_build_precise_period(case, case.starts), left=False, right=False)
        second = sorted(map(abs, values))[-2] if len(case.starts) > 1 else 0
        return float(1 - mpmath.root(second, len(case.steps)))


def assert_crossing(distance, result, eps, tolerance=1e-12):
    """Assert that `result.t_mix_bounds` contain the first t with `distance(t)` ≤ `eps`."""
    low, high = result.t_mix_bounds
    assert low == 0 or distance(low - 1) > eps * (1 - tolerance)
    assert high is None or distance(high) <= eps * (1 + 2 * tolerance)
    assert result.t_mix is None or low <= result.t_mix <= high


def compute_mean_hitting_time(stopped, distribution, outside):
    """Return the expected time that the absorbing chain `stopped` spends `outside`, by repeated doubling."""
    period = len(stopped.steps)
    times = sum(stopped.power(t) @ outside for t in range(period))
    for level in range(1100):
        if (stopped.get_square(level) @ outside).max() < 1e-30:
            break
        times = times + stopped.get_square(level) @ times
    return float(distribution @ times) if distribution @ times < 1e300 else np.inf


def compute_asymptotic_variance(case, values):
    """Return the asymptotic variance of `values`, from the fundamental matrix on (phase, cell) pairs."""
    cells, period = case.starts, len(case.steps)
    with mpmath.workdps(400):
        size, sweep = len(cells), _build_precise_period(case, cells)
        ones, first = mpmath.ones(size, 1), mpmath.eye(size)[0, :]
        distribution = first * (mpmath.eye(size) - sweep + ones * first) ** -1
        centred = mpmath.matrix(values[cells].tolist())
        centred -= ones * (distribution * centred)[0]
        weighted, steps = (
            distribution * mpmath.diag(centred),
            [precise(s[np.ix_(cells, cells)]) for s in case.steps],
        )
        propagated = 0 * weighted
        for step in steps:
            propagated = (propagated + weighted) * step
        propagated, total = propagated * (mpmath.eye(size) - sweep + ones * distribution) ** -1, 0
        for step in steps:
            total, propagated = total + (propagated * centred)[0], (propagated + weighted) * step
        return float((weighted * centred)[0] + 2 * total / period)


_FIXED_POINT_SCALE = 2**1100  # every float is an integer multiple of its reciprocal


def _convert_to_fixed_point(distribution):
    """Return `distribution` as integers. The largest absorbs the rounding error, so that the sum is exact."""
    counts = np.array(
        [
            _FIXED_POINT_SCALE * numerator // denominator
            for numerator, denominator in map(float.as_integer_ratio, distribution.tolist())
        ],
        object,
    )
    counts[distribution.argmax()] += _FIXED_POINT_SCALE - counts.sum()
    return counts


def build_coupling(first, second, coupling):
    """Return the joint distribution from its definition, in integers so that cancellation is exact."""
    first, second = _convert_to_fixed_point(first), _convert_to_fixed_point(second)
    if coupling == "monotone":
        ends, other_ends = first.cumsum(), second.cumsum()
        overlap = np.minimum.outer(ends, other_ends) - np.maximum.outer(ends - first, other_ends - second)
        return (np.maximum(overlap, 0) / _FIXED_POINT_SCALE).astype(float)
    shared = np.minimum(first, second)
    first_residual, second_residual = (
        (first - shared) / _FIXED_POINT_SCALE,
        (second - shared) / max((first - shared).sum(), 1),
    )
    return (np.diag(shared / _FIXED_POINT_SCALE) + np.outer(first_residual, second_residual)).astype(float)


def build_pair_steps(case, coupling):
    """Return the matrices on pairs of cells. Mass on the diagonal is killed one step later."""
    size, shape = len(case.target), case.chain.grid.shape
    apart, cells = 1 - np.eye(size).reshape(-1, 1), np.arange(size).reshape(shape)
    if coupling == "independent":
        return [apart * np.kron(step, step) for step in case.steps]
    transitions = np.zeros((len(case.transitions), size**2, size, size))
    for k, transition in enumerate(case.transitions):
        lines = {x: line for line in np.moveaxis(cells, k, -1).reshape(-1, shape[k]) for x in line}
        for x, y in np.ndindex(size, size):
            joint = build_coupling(transition[x, lines[x]], transition[y, lines[y]], coupling)
            transitions[k, x * size + y, lines[x][:, None], lines[y]] = joint
    return [apart * np.tensordot(row, transitions, 1).reshape(size**2, -1) for row in case.scan_probabilities]


def compute_mean_lifetime(steps, distribution, is_alive):
    """Return the expected number of steps in the states of `is_alive`, by GTH elimination."""
    size, period = len(distribution), len(steps)
    matrix = np.zeros((period * size + 1,) * 2, dtype=np.longdouble)  # the last row is the start
    for t, step in enumerate(steps):
        matrix[t * size : (t + 1) * size, (t + 1) % period * size :][:, :size] = step
    matrix[-1, :size], times = distribution, np.append(np.tile(is_alive, period), 0).astype(np.longdouble)
    matrix[:-1, -1] = times[:-1] == 0
    for k in range(period * size):
        sources, exit_probability = k + 1 + np.flatnonzero(matrix[k + 1 :, k]), matrix[k, k + 1 :].sum()
        if exit_probability == 0 or times[k] == np.inf:
            times[sources] = np.inf
            continue
        times[sources] += matrix[sources, k] / exit_probability * times[k]
        matrix[sources, k + 1 :] += np.outer(matrix[sources, k] / exit_probability, matrix[k, k + 1 :])
    return float(times[-1])
