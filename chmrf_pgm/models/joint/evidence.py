"""Everything that the joint graph is built from, measured once from the tracklets."""

from dataclasses import dataclass, replace

import numpy as np

from chmrf_pgm.models.joint.appearance import FaceSample, Metric, group_means, learn_map, unit_rows
from chmrf_pgm.models.joint.link_gains import best_links, blind_gains, link_gains
from chmrf_pgm.models.joint.resemblance import Resemblance, Scale, measure_resemblance
from chmrf_pgm.models.links import END, Candidates, find_candidates, tracks_of
from chmrf_pgm.sets.distances import SetMetric
from chmrf_pgm.tracks.tracklets import Tracklets

# Links that gain this much join tracklets into the sets that are compared. Weaker ones are left to the graph.
SURE_GAIN = 0.3
# Links that lose this much are not even offered.
HOPELESS_GAIN = -1.5
# Evidence grows with a track's length, until this many faces.
FULL_LENGTH = 30
LENGTH_POWER = 0.5
RETURN_WEIGHT = 0.3
RETURN_REACH = 16


@dataclass(frozen=True, eq=False)
class Looks:
    """What the features say.

    Attributes:
        sets: Each sure track's faces, in the learned metric.
        means: Each tracklet's mean face, in the learned metric.
    """

    metric: Metric
    sets: list[np.ndarray]
    means: np.ndarray
    resemblance: Resemblance
    set_metric: SetMetric
    strangers: np.ndarray

    @property
    def nearest_scale(self) -> Scale:
        """The scale for nearest faces, the one set distance that suits a single still."""
        if self.set_metric == "nearest":
            return self.resemblance.scale
        return measure_resemblance(self.sets, self.strangers, "nearest", np.random.default_rng(0)).scale


@dataclass(frozen=True, eq=False)
class Evidence:
    """Attributes:
    gains: One for each candidate link.
    successors: The best links by those gains alone.
    tracks: Each tracklet's sure track.
    reliability: How much each sure track's evidence counts, from 0 to 1.
    looks: ``None`` without features.
    """

    tracklets: Tracklets
    candidates: Candidates
    gains: np.ndarray
    successors: np.ndarray
    tracks: np.ndarray
    reliability: np.ndarray
    looks: Looks | None

    @property
    def shares(self) -> np.ndarray:
        """Each tracklet's part of its track's reliability."""
        lengths = self.tracklets.lengths
        return lengths * (self.reliability / np.bincount(self.tracks, lengths))[self.tracks]


def gather_evidence(
    tracklets: Tracklets,
    set_metric: SetMetric,
    metric_learning: str,
    rng: np.random.Generator,
    *,
    coupled: bool = True,
) -> Evidence:
    """Link cautiously, learn a metric from those tracks, and compare them as sets.

    Unless ``coupled``, no link reaches the labels, so each tracklet is a set of its own.
    """
    candidates, features, overlaps = find_candidates(tracklets), tracklets.feature, tracklets.overlaps
    if features is None:
        gains = blind_gains(candidates)
    else:
        sample = FaceSample.of(tracklets, features, rng)
        first_map = learn_map(
            sample,
            np.arange(len(tracklets)),
            overlaps,
            "none" if metric_learning == "none" else "whitening",
            rng,
        )
        gains = link_gains(tracklets, features, sample, _composed(sample, first_map), candidates, rng)
    candidates, gains = candidates.keep(gains > HOPELESS_GAIN), gains[gains > HOPELESS_GAIN]

    successors = best_links(candidates, gains)
    sure = successors.copy() if coupled else np.full(len(tracklets), END)
    if features is not None:
        sure[
            candidates.source[(successors[candidates.source] == candidates.target) & (gains < SURE_GAIN)]
        ] = END
    tracks = tracks_of(sure)
    reliability = (np.bincount(tracks, tracklets.lengths) / FULL_LENGTH).clip(max=1.0) ** LENGTH_POWER

    looks = None
    if features is not None:
        linear_map = learn_map(sample, tracks, overlaps, metric_learning, rng)
        faces = unit_rows(sample.features @ linear_map)
        sets = [faces[rows] for rows in sample.by_group(tracks)]
        resemblance = measure_resemblance(sets, tracks[overlaps], set_metric, rng)
        prior = return_prior(tracklets, tracks, resemblance.pairs)
        resemblance = replace(resemblance, evidence=resemblance.evidence + prior)
        looks = Looks(
            _composed(sample, linear_map),
            sets,
            group_means(faces, sample.owner),
            resemblance,
            set_metric,
            tracks[overlaps],
        )
    return Evidence(tracklets, candidates, gains, successors, tracks, reliability, looks)


def return_prior(tracklets: Tracklets, tracks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Within a shot, whoever has just gone is likelier to be the next to appear than someone seen long ago.

    The prior falls with the number of tracks that began in between, so it needs no time scale.
    """
    by_time = np.argsort(tracklets.first_frame, kind="stable")
    first = by_time[np.unique(tracks[by_time], return_index=True)[1]]
    last = by_time[::-1][np.unique(tracks[by_time[::-1]], return_index=True)[1]]
    began, ended = tracklets.first_frame[first], tracklets.last_frame[last]
    beginnings = np.sort(began)
    between = np.searchsorted(beginnings, began[pairs].max(axis=1)) - np.searchsorted(
        beginnings, ended[pairs].min(axis=1)
    )
    same_shot = np.equal(*tracklets.first_shot[first][pairs].T)
    return RETURN_WEIGHT * same_shot * np.log(RETURN_REACH / (1 + between.clip(0, RETURN_REACH - 1)))


def _composed(sample: FaceSample, linear_map: np.ndarray) -> Metric:
    return Metric(sample.reduction.centre, sample.reduction.projection @ linear_map)
