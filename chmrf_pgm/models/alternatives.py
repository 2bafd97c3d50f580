"""The assignments one move away from an answer, and what each would do to the graph's score."""

from dataclasses import dataclass

import numpy as np

from chmrf_pgm.inference.adjacency import Adjacency, joined
from chmrf_pgm.inference.chain import Chain
from chmrf_pgm.inference.group_moves import hierarchy
from chmrf_pgm.inference.relabelling import Groups, Room, make_room, move_and_evict, rank_labels, undo
from chmrf_pgm.inference.sites import Position
from chmrf_pgm.support.kernels import kernel

LONGEST_SWAP = 3


@dataclass(frozen=True, eq=False)
class Alternatives:
    """Moves of the groups at one level of the hierarchy.

    Attributes:
        group: The group that moves, in ``groups``.
        label: Where it goes.
        gain: The change of the score.
        changed: Rows of a move's number and a variable that it changes.
    """

    groups: Groups
    group: np.ndarray
    label: np.ndarray
    gain: np.ndarray
    changed: np.ndarray


def alternatives(chain: Chain) -> list[Alternatives]:
    room = make_room(chain.problem.size, len(chain.scratch))
    found = []
    for groups in hierarchy(chain):
        moves, gains, changed = _try_moves(chain.adjacency, chain.position, groups, room)
        group, label = joined([moves]).reshape(-1, 2).T
        found.append(Alternatives(groups, group, label, gains, changed.reshape(-1, 2)))
    return found


@kernel
def _try_moves(
    graph: Adjacency, at: Position, groups: Groups, room: Room
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group tries its best other label, and the label that attracts it most, evicting whoever is in the way."""
    log = [(0, 0) for _ in range(0)]
    moves, changed, gains = [0 for _ in range(0)], [0 for _ in range(0)], [0.0 for _ in range(0)]
    for group in groups.fresh:
        best, _ = rank_labels(graph, at, groups, group, room.scores, room.ranks)
        first = groups.members[groups.start[group]]
        tempting = best
        for label in range(graph.offsets[first + 1] - graph.offsets[first] if best >= 0 else 0):
            if label != at.state[first] and room.ranks[1, label] > room.ranks[1, tempting]:
                tempting = label
        for label in (best, tempting if tempting != best else -1):
            gain = move_and_evict(graph, at, groups, group, label, np.int64(LONGEST_SWAP), log, room)
            if gain > -np.inf:
                for variable, _ in log:
                    changed.append(len(gains))
                    changed.append(variable)
                moves.append(group)
                moves.append(label)
                gains.append(gain)
            undo(graph, at, log, np.int64(0))
    return np.array(moves), np.array(gains), np.array(changed)
