"""When flows begin, in seconds."""

import numpy as np

from floodwall.records.schema import Array

LULL = 0.3  # a flood's quiet state, as a share of its loud one
SOJOURN = 0.7  # mean seconds in a state


def poisson(rng: np.random.Generator, rate: float, start: float, end: float) -> Array:
    return np.sort(rng.uniform(start, end, rng.poisson(rate * (end - start))))


def markov_modulated(rng: np.random.Generator, rate: float, start: float, end: float) -> Array:
    """A Poisson process that switches between a loud and a quiet state, with `rate` as its long-run mean."""
    loud = 2 * rate / (1 + LULL)
    parts, now = [np.empty(0)], start
    while now < end:
        until = min(now + rng.exponential(SOJOURN), end)
        parts.append(poisson(rng, loud if len(parts) % 2 else loud * LULL, now, until))
        now = until
    return np.concatenate(parts)
