"""The walks over a junction tree: up for log Z or the best score, down for marginals, and back for states."""

import math

import numpy as np

from chmrf_pgm.inference.exact.cliques import Cliques, Tree
from chmrf_pgm.inference.exact.products import (
    RUN,
    Memory,
    axis_of,
    extent,
    multiply_inputs,
    rescale,
    sum_onto,
)
from chmrf_pgm.inference.exact.shrinking import MOST_AXES
from chmrf_pgm.inference.exact.tables import Tables, advance, entry, rewind
from chmrf_pgm.support.kernels import inner_kernel, kernel

SUM_UP, MAX_UP, DOWN = range(3)


def allocate(tables: Tables, tree: Tree, message_places: np.ndarray) -> Memory:
    count, end = len(tree.cliques.sizes), int(message_places[-1])
    places = np.zeros(count, np.int64)
    places[: len(message_places) - 1] = message_places[:-1]
    return Memory(
        np.empty(end + tree.factor_room),
        places,
        end,
        np.zeros(count),
        np.zeros(count),
        np.zeros(count, bool),
        np.empty(tree.largest),
        # Unsigned, so that the compiled loops need not allow for negative indices.
        np.empty(min(RUN * tables.counts.max(), tree.largest), np.uint64),
        np.empty(tree.largest // RUN + 1, np.uint64),
        np.empty(MOST_AXES, np.int64),
    )


@kernel
def visit(
    tables: Tables,
    cliques: Cliques,
    memory: Memory,
    variables: np.ndarray,
    walk: int,
    marginals: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Take these cliques' part in a walk.

    Going up, each message is scaled to a peak of 1, so the sum of all peaks is log Z, or the best score.
    Going down fills ``marginals``, and ``statistics`` unless it is empty: the probability of each of the
    values.
    """
    for variable in variables:
        in_logs = multiply_inputs(tables, cliques, memory, variable, walk == MAX_UP)
        if walk == DOWN:
            _calibrate(tables, cliques, memory, variable, in_logs)
            _send_down(tables, cliques, memory, variable, marginals, statistics)
        else:
            _send_up(tables, cliques, memory, variable, in_logs, walk == MAX_UP)


@inner_kernel
def _send_up(
    tables: Tables, cliques: Cliques, memory: Memory, variable: int, in_logs: bool, best: bool
) -> None:
    """message(separator) = the sum, or the best, over the variable's states of table(variable, separator)."""
    message, states = memory.store[extent(cliques, memory, variable)], tables.counts[variable]
    for at in range(len(message)):
        row = memory.table[at * states :]
        if best:
            message[at] = _peak(row, states)
        elif in_logs:
            message[at] = _leave_logs(row, states) + math.log(_total(row, states))
        else:
            message[at] = _total(row, states)
    rescale(cliques, memory, variable, in_logs)


@inner_kernel
def _calibrate(tables: Tables, cliques: Cliques, memory: Memory, variable: int, in_logs: bool) -> None:
    """P(variable, separator) = P(variable | separator) P(separator).

    The first is a row of the table, normalised. The parent has left the second in place of the message.
    """
    separator, states = memory.store[extent(cliques, memory, variable)], tables.counts[variable]
    if cliques.axis_starts[variable] == cliques.axis_stops[variable]:
        separator[0] = 1.0
    for at in range(len(separator)):
        row = memory.table[at * states :]
        if in_logs:
            _leave_logs(row, states)
        scale = separator[at] / _total(row, states) if separator[at] > 0 else 0.0
        for state in range(states):
            row[state] *= scale


@inner_kernel
def _send_down(
    tables: Tables,
    cliques: Cliques,
    memory: Memory,
    variable: int,
    marginals: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Sum the axes out, last first, handing each input its marginal on the way."""
    table, size = memory.table, cliques.sizes[variable] * tables.counts[variable]
    for depth in range(cliques.axis_stops[variable] - cliques.axis_starts[variable], -1, -1):
        axis = axis_of(cliques, variable, depth)
        for target in cliques.inputs[cliques.input_starts[variable] : cliques.input_starts[variable + 1]]:
            factor = target - len(tables.counts)
            if cliques.axes[cliques.axis_stops[target] - 1] == axis and (factor < 0 or len(statistics)):
                sum_onto(tables, cliques, memory, variable, depth, target)
                if factor >= 0:
                    position, _ = rewind(tables, factor, memory.digits)
                    for probability in memory.store[extent(cliques, memory, target)]:
                        statistics[entry(tables, factor, position)] += probability
                        position = advance(tables, factor, memory.digits, position)
        if depth:
            size //= tables.counts[axis]
            for state in range(1, tables.counts[axis]):
                block = table[state * size :]
                for at in range(size):
                    table[at] += block[at]
    first, total = tables.offsets[variable], _total(table, size)
    for digit in range(size):
        marginals[first + tables.live[first + digit]] = table[digit] / total


@kernel
def trace_back(
    tables: Tables, cliques: Cliques, memory: Memory, uniforms: np.ndarray, digits: np.ndarray
) -> None:
    """After a walk up, fill each row of ``digits``, choosing each variable given its separator.

    It is drawn by ``uniforms``, or is the best if there are none. A digit numbers the live states.
    """
    row = memory.table
    for variable in cliques.schedule[::-1]:
        states = tables.counts[variable]
        for sample in range(len(digits)):
            _score_states(tables, cliques, memory, variable, digits[sample])
            _leave_logs(row, states)
            chosen = 0
            if len(uniforms):
                left = uniforms[sample, variable] * _total(row, states)
                for state in range(states):
                    if row[state] > 0 and left >= 0:
                        chosen, left = state, left - row[state]
            else:
                for state in range(states):
                    if row[state] > row[chosen]:
                        chosen = state
            digits[sample, variable] = chosen


@inner_kernel
def _score_states(
    tables: Tables, cliques: Cliques, memory: Memory, variable: int, digits: np.ndarray
) -> None:
    """The one row of a clique's table that the separator's ``digits`` pick, in logs."""
    row, states = memory.table, tables.counts[variable]
    for digit in range(states):
        row[digit] = 0.0
    for source in cliques.inputs[cliques.input_starts[variable] : cliques.input_starts[variable + 1]]:
        factor = source - len(tables.counts)
        if factor < 0:
            place, stride = memory.places[source], states
            for other in cliques.axes[cliques.axis_starts[source] + 1 : cliques.axis_stops[source]]:
                place, stride = place + stride * digits[other], stride * tables.counts[other]
            for digit in range(states):
                value = memory.store[place + digit]
                row[digit] += value if memory.in_logs[source] else math.log(value)
        else:
            position, own = tables.origins[factor], tables.starts[factor]
            for slot in range(own + 1, tables.starts[factor + 1]):
                other = tables.variables[slot]
                position += tables.strides[slot] * tables.live[tables.offsets[other] + digits[other]]
            for digit in range(states):
                step = tables.strides[own] * tables.live[tables.offsets[variable] + digit]
                row[digit] += tables.values[entry(tables, factor, position + step)] - memory.peaks[source]


@inner_kernel
def _leave_logs(row: np.ndarray, length: int) -> float:
    """Replace logs by plain numbers that peak at 1, and return the log of that scale."""
    peak = _peak(row, length)
    for at in range(length):
        row[at] = 0.0 if row[at] == -np.inf else 1.0 if row[at] == peak else math.exp(row[at] - peak)
    return peak


@inner_kernel
def _peak(row: np.ndarray, length: int) -> float:
    peak = -np.inf
    for at in range(length):
        peak = max(peak, row[at])
    return peak


@inner_kernel
def _total(row: np.ndarray, length: int) -> float:
    total = 0.0
    for at in range(length):
        total += row[at]
    return total
