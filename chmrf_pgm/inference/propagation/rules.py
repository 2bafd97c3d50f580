"""What a factor tells each of its variables, given what they told it. Everything is a log.

    m_{f→v}(k) = ⊕ over the states x of f's variables with x_v = k of [ f(x) + Σ_{u ≠ v} m_{u→f}(x_u) ]

⊕ is log-sum-exp for sum-product and max for max-product (Kschischang, Frey and Loeliger, 2001, Eq. 6). A
table computes this as written. The other kinds get the same numbers from their structure.

``inbox`` holds the messages m_{u→f} of one factor's slots side by side, and ``outbox`` gets the m_{f→v}.
"""

import numpy as np

from chmrf_pgm.inference.propagation.wiring import GATED, POTTS, TABLE, Wiring
from chmrf_pgm.support.kernels import inner_kernel

NEGLIGIBLE = 40.0  # 1 + exp(-40) is 1 in double precision
NO_UNDERFLOW = 600.0  # exp(-600) is still a normal number, with room to spare


@inner_kernel
def plus(a: float, b: float, maximise: bool) -> float:
    """a ⊕ b."""
    high, low = max(a, b), min(a, b)
    return high if maximise or not high - low < NEGLIGIBLE else high + np.log1p(np.exp(low - high))


@inner_kernel
def first_best(values: np.ndarray) -> int:
    best = 0
    for k in range(1, len(values)):
        if values[k] > values[best]:
            best = k
    return best


@inner_kernel
def total(a: np.ndarray, b: np.ndarray, maximise: bool) -> float:
    """⊕ over k of a[k] + b[k]."""
    highest, share = -np.inf, 0.0
    for k in range(len(a)):
        highest = max(highest, a[k] + b[k])
    if maximise or highest == -np.inf:
        return highest
    for k in range(len(a)):
        share += np.exp(a[k] + b[k] - highest)
    return highest + np.log(share)


@inner_kernel
def part(graph: Wiring, factor: int, slot: int) -> slice:
    """Where one slot's message lies in a factor's inbox or outbox."""
    origin = graph.first_entry[graph.first_slot[factor]]
    return slice(graph.first_entry[slot] - origin, graph.first_entry[slot + 1] - origin)


@inner_kernel
def send(
    graph: Wiring, factor: int, maximise: bool, inbox: np.ndarray, outbox: np.ndarray, work: np.ndarray
) -> None:
    """Fill the outbox by the rule for the factor's kind. The messages are not normalised."""
    kind, slot = graph.kind[factor], graph.first_slot[factor]
    if kind == POTTS:
        weight = graph.weights[graph.first_weight[factor]]
        for end in range(2):
            source, target = (
                inbox[part(graph, factor, slot + end)],
                outbox[part(graph, factor, slot + 1 - end)],
            )
            _agreement_rule(source, weight, 0.0, maximise, target)
    elif kind == GATED:
        _gated_rule(graph, factor, maximise, inbox, outbox)
    elif kind == TABLE:
        _table_rule(graph, factor, maximise, inbox, outbox, work)
    else:
        _count_rule(graph, factor, maximise, inbox, outbox, work)


@inner_kernel
def _table_rule(
    graph: Wiring, factor: int, maximise: bool, inbox: np.ndarray, outbox: np.ndarray, work: np.ndarray
) -> None:
    """One pass over the table finds each sum's largest term, and a second adds the terms up beside it."""
    first, arity = graph.first_slot[factor], graph.first_slot[factor + 1] - graph.first_slot[factor]
    bounds, strides = graph.first_entry[first : first + arity + 1], graph.detail[first : first + arity]
    origin, entries = bounds[0], bounds[arity] - bounds[0]
    # The present joint state is kept as a place in the boxes for each variable.
    place, before, shares = work[:arity].view(np.int64), work[arity : 2 * arity], work[2 * arity :]
    for entry in range(entries):
        outbox[entry], shares[entry] = -np.inf, 0.0
    for axis in range(arity):
        place[axis] = bounds[axis] - origin

    for adding in range(1 if maximise else 2):
        cell, turning = graph.first_weight[factor], 0
        while turning >= 0:
            score, after = graph.weights[cell], 0.0
            if score > -np.inf:
                # The sum over all the other variables is the sum over those before, plus those after.
                for axis in range(arity):
                    before[axis] = score
                    score += inbox[place[axis]]
                for axis in range(arity - 1, -1, -1):
                    at, term = place[axis], before[axis] + after
                    after += inbox[at]
                    if not adding:
                        outbox[at] = max(outbox[at], term)
                    elif term - outbox[at] > -NEGLIGIBLE:
                        shares[at] += np.exp(term - outbox[at])
            # On to the next joint state, like an odometer.
            turning = arity - 1
            while turning >= 0 and place[turning] + origin + 1 == bounds[turning + 1]:
                cell -= (place[turning] + origin - bounds[turning]) * strides[turning]
                place[turning] = bounds[turning] - origin
                turning -= 1
            if turning >= 0:
                place[turning] += 1
                cell += strides[turning]
    if not maximise:
        for entry in range(entries):
            outbox[entry] += np.log(shares[entry])


@inner_kernel
def _agreement_rule(source: np.ndarray, agree: float, differ: float, maximise: bool, out: np.ndarray) -> None:
    """out[k] = (agree + source[k]) ⊕ (differ + ⊕_{j ≠ k} source[j]), in O(K) and not O(K²).

    All states but one is all states less that one. Taking away the best state would cancel every digit, so
    the rest are added up apart from it.
    """
    best, shared = first_best(source), min(len(source), len(out))
    highest, scale = source[best], max(agree, differ)
    if not maximise and abs(agree - differ) < NO_UNDERFLOW and highest > -np.inf:
        # The same in plain probabilities, for a quarter of the exps and logs.
        same, different, rest = np.exp(agree - scale), np.exp(differ - scale), 0.0
        for k in range(len(source)):
            chance = 0.0 if k == best else np.exp(source[k] - highest)
            rest += chance
            if k < shared:
                out[k] = chance
        for k in range(len(out)):
            chance = out[k] if k < shared else 0.0
            mass = same + different * rest if k == best else same * chance + different * (1 + rest - chance)
            out[k] = highest + scale + np.log(mass)
        return

    rest = -np.inf
    for k in range(len(source)):
        if k != best:
            rest = plus(rest, source[k], maximise)
    everything = plus(rest, highest, maximise)
    for k in range(len(out)):
        own, others = source[k] if k < shared else -np.inf, everything
        if k == best:
            others = rest
        elif not maximise and own > -np.inf:
            others += np.log1p(-np.exp(own - everything))
        out[k] = plus(agree + own, differ + others, maximise)


@inner_kernel
def _gated_rule(graph: Wiring, factor: int, maximise: bool, inbox: np.ndarray, outbox: np.ndarray) -> None:
    """With its gate summed out, this is a Potts factor."""
    slot, weight = graph.first_slot[factor], graph.weights[graph.first_weight[factor]]
    gate, to_gate = inbox[part(graph, factor, slot)], outbox[part(graph, factor, slot)]
    left, to_left = inbox[part(graph, factor, slot + 1)], outbox[part(graph, factor, slot + 1)]
    right, to_right = inbox[part(graph, factor, slot + 2)], outbox[part(graph, factor, slot + 2)]
    open_state = graph.detail[slot]

    _agreement_rule(left, 0.0, weight, maximise, to_right)
    if_open = total(to_right, right, maximise)
    to_left[:], to_right[:], to_gate[:] = 0.0, 0.0, 0.0
    if_closed = total(left, to_left, maximise) + total(right, to_right, maximise)
    to_gate[open_state] = -np.inf
    opened, closed = gate[open_state], total(gate, to_gate, maximise)
    to_gate[:] = if_closed
    to_gate[open_state] = if_open

    agree, differ = plus(closed, opened, maximise), plus(closed, opened + weight, maximise)
    _agreement_rule(left, agree, differ, maximise, to_right)
    _agreement_rule(right, agree, differ, maximise, to_left)


@inner_kernel
def _count_rule(
    graph: Wiring, factor: int, maximise: bool, inbox: np.ndarray, outbox: np.ndarray, work: np.ndarray
) -> None:
    """Forward-backward along the slots with the count so far as the state, in O(slots × highest count).

    A row of ``work`` is the total of each count before one slot, then the totals of that slot's states that
    do not count and that do. The row after the last slot's is therefore the whole count's distribution.
    """
    first, size = graph.first_slot[factor], graph.first_slot[factor + 1] - graph.first_slot[factor]
    top = graph.top[factor]
    width = top + 3
    work[:width] = -np.inf
    work[0] = 0.0
    for position in range(size):
        message, counted = inbox[part(graph, factor, first + position)], graph.detail[first + position]
        miss = hit = -np.inf
        for k in range(len(message)):
            if graph.counted[counted + k]:
                hit = plus(hit, message[k], maximise)
            else:
                miss = plus(miss, message[k], maximise)
        row, following = work[position * width :], work[(position + 1) * width :]
        row[top + 1], row[top + 2] = miss, hit
        for count in range(top + 1):
            following[count] = plus(row[count] + miss, row[count - 1] + hit if count else -np.inf, maximise)
        following[top] = plus(following[top], row[top] + hit, maximise)

    # later[c] is the total over the slots still to come, and the weight, if c have been counted before them.
    later = work[(size + 1) * width :]
    for count in range(top + 2):
        later[count] = graph.weights[graph.first_weight[factor] + min(count, top)]
    for position in range(size - 1, -1, -1):
        row = work[position * width :]
        if_missed, if_hit = total(row[: top + 1], later, maximise), total(row[: top + 1], later[1:], maximise)
        message, counted = outbox[part(graph, factor, first + position)], graph.detail[first + position]
        for k in range(len(message)):
            message[k] = if_hit if graph.counted[counted + k] else if_missed
        for count in range(top + 1):
            later[count] = plus(later[count] + row[top + 1], later[count + 1] + row[top + 2], maximise)
        later[top + 1] = later[top]
