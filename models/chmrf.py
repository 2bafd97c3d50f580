"""The CHMRF: who is who in a simulated video, by clustering and linking its face tracklets at once."""

from sklearn.cluster import KMeans

import chmrf_pgm as pgm

PEOPLE = 5

scene = pgm.simulate(people=PEOPLE, seed=0)
tracklets = scene.tracklets
fit = pgm.CHMRF(n_people=PEOPLE).fit(tracklets, seed=0)
print(fit.graph)

by_looks = KMeans(PEOPLE, n_init=10, random_state=0).fit_predict(tracklets.mean_features)
alone, coupled = (
    pgm.score_tracks(scene.identity, labels[tracklets.index])["accuracy"] for labels in (by_looks, fit.labels)
)
print(f"{len(tracklets)} tracklets became {len(set(fit.tracks))} tracks of {fit.n_people} people.")
print(f"Faces right: {alone:.1%} by k-means on appearance, {coupled:.1%} by the CHMRF.")
assert len(set(fit.tracks)) < len(tracklets) and coupled > alone
