"""What an answer leaves unexplained, which says how far to trust it."""

import numpy as np

from chmrf_pgm.models.joint.appearance import group_means, unit_rows
from chmrf_pgm.models.joint.evidence import Evidence
from chmrf_pgm.models.joint.start import NOBODY


def scatter(evidence: Evidence, people: np.ndarray) -> float:
    """How much the evidence varies among pairs of tracks that show one person: the video's own measure of
    noise.
    """
    if evidence.looks is None:
        return 1.0
    resemblance, person = evidence.looks.resemblance, np.zeros(len(evidence.reliability), dtype=np.int64)
    person[evidence.tracks] = people
    own = resemblance.evidence[np.equal(*person[resemblance.pairs].T)]
    return float(np.clip(own.std(), 0.1, 2.0)) if len(own) > 2 else 0.5


def misfit(evidence: Evidence, people: np.ndarray) -> np.ndarray:
    """How much less each tracklet looks like its person's Gaussian, fitted without it, than is usual.

    The graph compares whole tracks, so it misses one stranger linked into a track. A tracklet that is a
    person by itself has nothing to be compared with, and gets 0.
    """
    found = np.zeros(len(people))
    person = people - NOBODY
    has_company = (np.bincount(person)[person] > 1) & (people != NOBODY)
    if evidence.looks is None or not has_company.any():
        return found
    means, shares = evidence.looks.means, evidence.shares
    totals = group_means(means, person, shares) * np.bincount(person, shares)[:, None]
    likeness = np.vecdot(unit_rows(means), unit_rows(totals[person] - shares[:, None] * means))[has_company]
    found[has_company] = np.median(likeness) - likeness
    return found
