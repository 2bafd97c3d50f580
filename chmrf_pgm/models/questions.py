"""Which pairs of tracklets to ask a person about: those whose answer is expected to mend the most faces."""

import numpy as np
import pandas as pd

from chmrf_pgm.models.doubt import SOMEONE_ELSE, Doubt
from chmrf_pgm.models.hints import Knowledge
from chmrf_pgm.tracks.tracklets import Tracklets

# After a question, others about the same faces are worth this much less.
REPEAT_DISCOUNT = 0.25
SIZE_POWER = 1.0


def rank_questions(
    doubt: Doubt, people: np.ndarray, tracklets: Tracklets, knowledge: Knowledge, count: int
) -> pd.DataFrame:
    """Each suspect group is shown by its longest tracklet, beside the surest tracklet of the person in question."""
    lengths = tracklets.lengths
    suspects = [suspect for suspect in doubt.suspects if len(suspect.members)]
    worth = lengths.astype(float)
    trust = doubt.person * np.sqrt(lengths)
    settled = {frozenset(pair) for pair in knowledge.pairs.tolist()}
    rows: list[tuple[int, int, float]] = []
    while len(rows) < count and suspects:
        mended = [s.odds / (1 + s.odds) * worth[s.members].sum() ** SIZE_POWER for s in suspects]
        suspect = suspects.pop(int(np.argmax(mended)))
        shown = suspect.members[np.argmax(worth[suspect.members])]
        label = doubt.labels[shown] if suspect.label == SOMEONE_ELSE else suspect.label
        others = np.setdiff1d(np.flatnonzero((doubt.labels == label) & (people >= 0)), suspect.members)
        if (
            not len(others)
            or (pair := frozenset({int(shown), int(other := others[np.argmax(trust[others])])})) in settled
        ):
            continue
        settled.add(pair)
        rows.append((shown, other, max(mended)))
        worth[suspect.members] *= REPEAT_DISCOUNT
    first, second = (np.array([row[side] for row in rows], dtype=np.int64) for side in (0, 1))
    return pd.DataFrame(
        {
            "tracklet": tracklets.ids[first],
            "other": tracklets.ids[second],
            "same": people[first] == people[second],
            "faces": np.round([row[2] for row in rows], 2),
        }
    )
