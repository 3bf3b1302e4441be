"""Runs in BlackJAX's environment: the last states of many independent chains of each of its samplers."""

import json
import sys

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

LOG_DENSITIES = {
    "gamma": lambda p: 3 * p[0] - jnp.exp(p[0]),
    "normal": lambda p: -(p[0] ** 2 - 1.8 * p[0] * p[1] + p[1] ** 2) / 0.38,
    "banana": lambda p: -(p[0] ** 2) / 2 - (p[1] - p[0] ** 2 / 2) ** 2,
}


def sampler(name, log_density, axes, sd=None, step=None, leaps=None):
    """BlackJAX's sampler for gridmix's arguments. Its MALA takes the diffusion's time step, step²/2."""
    match name:
        case "rwm":
            return blackjax.normal_random_walk(log_density, jnp.full(axes, sd))
        case "mala":
            return blackjax.mala(log_density, step**2 / 2)
        case "barker":
            return blackjax.barker(log_density, step)
        case "hmc":
            return blackjax.hmc(log_density, step, jnp.ones(axes), leaps)


def last_states(algorithm, start, steps, chains, seed):
    def chain(key):
        def step(state, key):
            return algorithm.step(key, state)[0], None

        return jax.lax.scan(step, algorithm.init(start), jax.random.split(key, steps))[0].position

    return jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(seed), chains))


if __name__ == "__main__":
    folder, chains, jobs = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
    for k, (target, start, steps, name, arguments) in enumerate(jobs):
        algorithm = sampler(name, LOG_DENSITIES[target], len(start), **arguments)
        np.save(f"{folder}/{k}.npy", last_states(algorithm, jnp.array(start, float), steps, chains, seed=k))
    print(blackjax.__version__)
