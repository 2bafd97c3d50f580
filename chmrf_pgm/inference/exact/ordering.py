"""Choosing the order in which to eliminate variables, on which the cost depends exponentially.

The best order is NP-hard to find, so several are tried: greedy ones with seeded noise, and a sweep across the
graph, which suits grids. Effort is counted in steps and never by the clock, so the choice is repeatable.
"""

import itertools

import numpy as np

from chmrf_pgm.inference.exact.min_fill import Order, min_fill
from chmrf_pgm.inference.exact.tables import grouped, owners, starts_of
from chmrf_pgm.support.kernels import kernel

WORK_PER_ENTRY = 0.15  # steps of search that each table entry of the best order so far pays for
WORK_PER_TRY = 10_000  # what starting a try costs
FIRST_TRY_WORK = 2**25  # and this much more for each slot:
WORK_PER_SLOT = 100
SAMPLE_SIZE = 4000

# In bits past the limit: where more tries are unlikely to help, and where a try is not worth finishing.
FAR = 12
HOPELESS = 64


def best_order(
    starts: np.ndarray, variables: np.ndarray, counts: np.ndarray, limit: float, effort: int
) -> Order:
    """The cheapest order found for these scopes, if possible with no table over 2^``limit`` entries.

    ``effort`` bounds the steps that go into improving on the first orders.
    """
    bits, ones = np.log2(counts), np.ones(len(counts))
    first_work = FIRST_TRY_WORK + WORK_PER_SLOT * len(variables)

    def rank(order: Order | None) -> tuple[bool, float]:
        return (True, np.inf) if order is None else (order.largest > limit, order.total)

    swept = _sweep(starts, variables, bits) if len(counts) > 2 * SAMPLE_SIZE else None
    if swept and swept[0].largest > limit and _has_hopeless_part(starts, variables, bits, swept[1], limit):
        return swept[0]
    greedy, work = min_fill(starts, variables, bits, ones, ones, limit + HOPELESS, first_work)
    if greedy and greedy.largest <= limit and 2 * work + WORK_PER_TRY > WORK_PER_ENTRY * 2**greedy.total:
        return greedy
    best = (swept or _sweep(starts, variables, bits))[0]
    best = greedy if greedy and rank(greedy) < rank(best) else best

    rng, first_cost = np.random.default_rng(0), work
    for spread, weights in itertools.cycle(itertools.product([0.05, 0.5, 1.5], [counts.astype(float), ones])):
        worth = WORK_PER_ENTRY * 2 ** min(best.total, 60) if best.largest < limit + FAR else 8 * first_cost
        if work + first_cost > min(worth, effort) or best.largest > limit + HOPELESS:
            break
        noise = 1 + spread * rng.random(len(counts))
        ceiling = best.total + 4 * (best.largest > limit)
        order, steps = min_fill(starts, variables, bits, weights, noise, ceiling, first_work)
        work += steps + WORK_PER_TRY
        best = order if order and rank(order) < rank(best) else best
    return best


def _sweep(starts: np.ndarray, variables: np.ndarray, bits: np.ndarray) -> tuple[Order, np.ndarray]:
    """Breadth first from a far corner; and the variables nearest to where that order is at its widest.

    Its tables hold no more than the *front*: the variables that an eliminated one touches.
    """
    count, factor_of = len(bits), owners(starts)
    graph = (starts, variables, *grouped(variables, factor_of, count))
    order = _breadth_first(*graph, _breadth_first(*graph, np.arange(count))[::-1].copy())
    leaves = np.empty(count, np.int64)
    leaves[order] = np.arange(count)
    enters = leaves.copy()
    np.minimum.at(enters, variables, np.minimum.reduceat(leaves[variables], starts[:-1])[factor_of])
    front = np.cumsum(np.bincount(enters, bits, count) - np.bincount(leaves + 1, bits, count + 1)[:-1])
    widest = int(front.argmax())
    total = front[widest] + np.log2(np.exp2(front - front[widest]).sum())
    return Order(order, front[widest], total), _breadth_first(*graph, order[[widest]])[:SAMPLE_SIZE]


def _has_hopeless_part(
    starts: np.ndarray, variables: np.ndarray, bits: np.ndarray, part: np.ndarray, limit: float
) -> bool:
    """Whether a small part is already far out of reach. The whole is no easier, and much slower to order."""
    renamed = np.full(len(bits), -1)
    renamed[part] = np.arange(len(part))
    inside, ones = renamed[variables] >= 0, np.ones(len(part))
    scopes = np.unique(starts_of(inside)[starts]), renamed[variables[inside]]
    return min_fill(*scopes, bits[part], ones, ones, limit + 2 * FAR, FIRST_TRY_WORK)[0] is None


@kernel
def _breadth_first(
    starts: np.ndarray,
    variables: np.ndarray,
    factor_starts: np.ndarray,
    factors: np.ndarray,
    roots: np.ndarray,
) -> np.ndarray:
    """The variables by distance from the first root, then the rest by distance from the next, and so on."""
    order, is_seen = np.zeros(len(factor_starts) - 1, np.int64), np.zeros(len(factor_starts) - 1, np.int64)
    head = tail = 0
    for root in roots:
        if not is_seen[root]:
            order[tail], is_seen[root] = root, 1
            tail += 1
        while head < tail:
            for factor in factors[factor_starts[order[head]] : factor_starts[order[head] + 1]]:
                for other in variables[starts[factor] : starts[factor + 1]]:
                    if not is_seen[other]:
                        order[tail], is_seen[other] = other, 1
                        tail += 1
            head += 1
    return order[:tail]
