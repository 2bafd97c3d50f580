"""The clustering methods that the paper compares with, and "link, then merge".

Each takes tracklets, the number of people, each tracklet's track, and a generator, and gives each tracklet a
label. Faces of one track are must-linked, and those of tracklets that share a frame cannot-linked. These are
our own short versions, and not their authors' code.
"""

from collections.abc import Callable

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.optimize import minimize
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path
from scipy.spatial.distance import cdist, squareform
from scipy.special import expit

import chmrf_pgm as pgm
from chmrf_pgm import PaperOptions
from chmrf_pgm.factors.gaussian import log_densities
from chmrf_pgm.models.links import add_links, find_candidates, tracks_of
from chmrf_pgm.models.paper.gaussians import fit_gaussians, k_means_labels, principal_components
from chmrf_pgm.models.paper.neighbourhoods import initial_constraints
from chmrf_pgm.models.paper.similarity import link_gains

Baseline = Callable[[pgm.Tracklets, int, np.ndarray, np.random.Generator], np.ndarray]

ITERATIONS = 30
PAIRS_OF_EACH_KIND = 2000


def basic_tracks(tracklets: pgm.Tracklets) -> np.ndarray:
    """Each tracklet's track under basic linking: Eq. 21 with no labels."""
    graph, candidates = pgm.FactorGraph(), find_candidates(tracklets)
    add_links(graph, candidates, link_gains(tracklets, candidates))
    return tracks_of(candidates.successors(pgm.infer(graph, pgm.Hungarian()).assignment["link"]))


def elliptical_k_means(
    tracklets: pgm.Tracklets, people: int, tracks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """K-means with a covariance for each cluster. It uses no constraint."""
    features, owner, _ = _sampled_faces(tracklets, tracks)
    labels = k_means_labels(features, people, rng)
    for _ in range(ITERATIONS):
        before = labels
        labels = log_densities(features, *fit_gaussians(features, np.eye(people)[labels])).argmax(axis=1)
        if np.array_equal(labels, before):
            break
    return _vote(labels, owner, people)


def constrained_complete_link(
    tracklets: pgm.Tracklets, people: int, tracks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """After Klein, Kamvar and Manning: must-links are short cuts, and cannot-links are far."""
    features, owner, constraints = _sampled_faces(tracklets, tracks)
    distance = np.where(constraints > 0, 0.0, cdist(features, features))
    distance = shortest_path(csgraph_from_dense(distance, null_value=np.inf), directed=False)
    return _vote(_agglomerate(distance, constraints < 0, "complete", people), owner, people)


def hmrf_k_means(
    tracklets: pgm.Tracklets, people: int, tracks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """After Basu, Bilenko and Mooney: k-means that pays for broken constraints, and learns a diagonal metric.

    A broken must-link costs its length, and a broken cannot-link what it lacks of the greatest length.
    """
    features, owner, constraints = _sampled_faces(tracklets, tracks)
    ends = np.column_stack(np.nonzero(np.triu(constraints)))
    must = constraints[tuple(ends.T)] > 0
    squares = (features[ends[:, 0]] - features[ends[:, 1]]) ** 2
    means, metric = _farthest_first(features, tracks[owner], people), np.ones(features.shape[1])
    labels = cdist(features, means).argmin(axis=1)
    for _ in range(ITERATIONS):
        widest = squares[(squares @ metric).argmax()]
        penalties = np.where(must[:, None], squares, widest - squares)
        graph = pgm.FactorGraph()
        face = graph.variables("face", len(features), people)
        graph.add(pgm.Unary(face, -cdist(features, means, "sqeuclidean", w=metric)))
        graph.add(pgm.Potts(face, ends, np.where(must, 1.0, -1.0) * (penalties @ metric)))
        before, labels = (
            labels,
            pgm.infer(graph, pgm.ICM(), start={"face": labels}, seed=rng).assignment["face"],
        )
        for person in np.unique(labels):
            means[person] = features[labels == person].mean(axis=0)
        scatter = ((features - means[labels]) ** 2).sum(axis=0)
        broken = must != (labels[ends[:, 0]] == labels[ends[:, 1]])
        metric = len(features) / (scatter + penalties[broken].sum(axis=0).clip(0) + 1e-9)
        if np.array_equal(labels, before):
            break
    return _vote(labels, owner, people)


def learned_metric(
    tracklets: pgm.Tracklets, people: int, tracks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """After ULDML (Cinbis, Verbeek and Schmid): a logistic metric from the video's own pairs of faces.

    Tracks are then merged by complete linkage on the distance between their nearest faces.
    """
    features, owner, constraints = _sampled_faces(tracklets, tracks, faces=10, dimensions=32)
    features /= np.sqrt(features.shape[1])
    kinds = [np.argwhere(np.triu(constraints) == sign) for sign in (1, -1)]
    kinds = [rng.choice(pairs, PAIRS_OF_EACH_KIND) for pairs in kinds if len(pairs)]
    projection = np.eye(features.shape[1])
    if len(kinds) == 2:
        pairs, same = np.concatenate(kinds), np.repeat([1.0, 0.0], PAIRS_OF_EACH_KIND)
        differences, identity = features[pairs[:, 0]] - features[pairs[:, 1]], projection

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            """P(same) = sigmoid(bias - distance), with a weak pull toward the plain distance."""
            bias, matrix = flat[0], flat[1:].reshape(identity.shape)
            projected = differences @ matrix
            logit = bias - (projected**2).sum(axis=1)
            error = (expit(logit) - same) / len(same)
            value = np.mean(np.logaddexp(0, logit) - same * logit) + 1e-3 * ((matrix - identity) ** 2).sum()
            slope = -2 * differences.T * error @ projected + 2e-3 * (matrix - identity)
            return value, np.append(error.sum(), slope)

        found = minimize(loss, np.append(1.0, identity), jac=True, method="L-BFGS-B", options={"maxiter": 60})
        projection = found.x[1:].reshape(identity.shape)
    return _merge_tracks(tracklets, tracks, features @ projection, owner, "complete", people)


def link_then_merge(
    tracklets: pgm.Tracklets, people: int, tracks: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Whiten by the spread within tracks, and merge tracks by the cosine between their nearest faces."""
    centred, track_of_face = (
        tracklets.feature - tracklets.feature.mean(axis=0, dtype=float),
        tracks[tracklets.index],
    )
    means = np.array([centred[track_of_face == track].mean(axis=0) for track in range(tracks.max() + 1)])
    variances, axes = np.linalg.eigh(np.cov((centred - means[track_of_face]).T))
    white = centred @ axes / np.sqrt(variances + variances.mean())
    white /= np.linalg.norm(white, axis=1, keepdims=True)
    return _merge_tracks(tracklets, tracks, white, tracklets.index, "average", people)


BASELINES: dict[str, Baseline] = {
    "elliptical k-means": elliptical_k_means,
    "constrained complete-link": constrained_complete_link,
    "HMRF-KMeans": hmrf_k_means,
    "ULDML-style": learned_metric,
    "link, then merge": link_then_merge,
}


def _sampled_faces(
    tracklets: pgm.Tracklets,
    tracks: np.ndarray,
    faces: int = PaperOptions.faces,
    dimensions: int = PaperOptions.dimensions,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By default, the features, owners and constraints that the paper's method is given."""
    rows = tracklets.sample_rows(faces)[0]
    features, owner = (
        principal_components(tracklets.feature[rows].astype(float), dimensions),
        tracklets.index[rows],
    )
    return features, owner, initial_constraints(owner, tracklets.overlaps, tracks)


def _vote(labels: np.ndarray, owner: np.ndarray, people: int) -> np.ndarray:
    return (
        np.bincount(owner * people + labels, minlength=(owner.max() + 1) * people)
        .reshape(-1, people)
        .argmax(1)
    )


def _farthest_first(features: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    """Centres of must-linked groups that are large and far from each other."""
    sizes = np.bincount(group)
    centres = np.array([features[group == each].mean(axis=0) for each in range(len(sizes))])
    chosen = [sizes.argmax()]
    while len(chosen) < count:
        chosen.append((cdist(centres, centres[chosen]).min(axis=1) * sizes).argmax())
    return centres[chosen]


def _merge_tracks(
    tracklets: pgm.Tracklets,
    tracks: np.ndarray,
    points: np.ndarray,
    owner: np.ndarray,
    method: str,
    people: int,
) -> np.ndarray:
    order = np.argsort(tracks[owner], kind="stable")
    points, firsts = points[order], np.unique(tracks[owner][order], return_index=True)[1]
    squares = (points**2).sum(axis=1)
    nearest = np.array(
        [
            np.minimum.reduceat(
                ((own**2).sum(axis=1)[:, None] - 2 * own @ points.T).min(axis=0) + squares, firsts
            )
            for own in np.split(points, firsts[1:])
        ]
    )
    apart = np.zeros(nearest.shape, bool)
    apart[tuple(tracks[tracklets.overlaps].T)] = True
    return _agglomerate(nearest.clip(0), apart | apart.T, method, people)[tracks]


def _agglomerate(distance: np.ndarray, apart: np.ndarray, method: str, people: int) -> np.ndarray:
    """Merge down to ``people`` clusters. Pairs that are ``apart`` join only when nothing else can."""
    far = distance + apart * distance.max() * len(distance) ** 2
    tree = linkage(squareform(far, checks=False), method)
    return cut_tree(tree, min(people, len(distance))).ravel()
