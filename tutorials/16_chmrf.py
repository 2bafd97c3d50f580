# %% [markdown]
# # 16. Why cluster and link at the same time?
#
# A face detector gives us **tracklets**: short runs of boxes that surely show one person, and that break
# whenever the face is hidden. Two jobs remain. *Clustering* gives each tracklet a person, by its looks.
# *Linking* joins each tracklet to the one that continues it, by its motion. Looks mislead when a head turns,
# and motion misleads when people meet. They seldom mislead at the same moment, so each could mend the other.
#
# The **Coupled Hidden Markov Random Field** (CHMRF) does both jobs in one factor graph. We build it by hand,
# on a scene small enough to enumerate. Equation numbers are those of [the paper](../docs/paper.md).
#
# ## Two people, six tracklets
#
# Ann and Bo meet twice, and are hidden each time. At the first meeting they turn back. At the second they
# pass each other, and walk on with their faces turned away. One number stands for a tracklet's looks: about
# $-1$ for Ann and $+1$ for Bo.

# %%
import matplotlib.pyplot as plt
import numpy as np

import chmrf_pgm as pgm

plt.style.use("tableau-colorblind10")

looks = np.array([-1.2, 1.1, -1.0, 1.0, 0.2, -0.1])
true_labels = [0, 1, 0, 1, 0, 1]  # Ann is 0, and Bo is 1
true_links = [1, 2, 1, 2, 0, 0]  # in the states that are explained below

phase = np.linspace(0.15, 0.85, 20)
times = np.arange(6)[:, None] // 2 + phase
places = np.array([1, -1, 1, -1, -1, 1])[:, None] * np.sin(np.pi * phase)


def draw_scene(title, labels=None, links=()):
    _, ax = plt.subplots(figsize=(7, 2.6), layout="constrained")
    for i in range(6):
        ax.plot(times[i], places[i], lw=6, color="silver" if labels is None else f"C{labels[i]}")
        who = "?" if labels is None else ["Ann", "Bo"][labels[i]]
        ax.text(times[i].mean(), 1.35 * np.sign(places[i, 0]), f"{i}: {who}", ha="center", va="center")
    for i in np.flatnonzero(links):
        j = i // 2 * 2 + 1 + links[i]
        ax.plot([times[i, -1], times[j, 0]], [places[i, -1], places[j, 0]], color="black")
    ax.set(title=title, xlabel="time", ylabel="place on screen", xticks=[], yticks=[], ylim=(-1.7, 1.7))
    plt.show()


draw_scene("The truth: colours are people, and black lines are links", true_labels, true_links)

# %% [markdown]
# ## Clustering alone
#
# Each tracklet $i$ has a hidden label $y_i$. Each person has a Gaussian $p$ over looks $u$ (Eq. 2), and a
# `Potts` factor $\psi_{p2}$ holds what we know about pairs (Eq. 6):
#
# $$
# \mathrm{clustering}(y) = \sum_i \log p(u_i \mid y_i) +
# \beta \sum_{i<j} V_{ij}\,[y_i = y_j].
# $$
#
# The brackets are 1 when true and 0 otherwise. Here $V$ holds the one thing that a video tells us for free:
# two faces in one frame are two people. A field of hidden labels, each with its own observation, is a
# *hidden Markov random field*.


# %%
def add_clustering(graph):
    y = graph.variables("y", 6, states=["Ann", "Bo"])
    graph.add(pgm.Gaussian(y, looks, means=[-1.0, 1.0], covariance=1.0, name="appearance"))
    graph.add(pgm.Potts(y, edges=[[0, 1], [2, 3], [4, 5]], weights=-10.0, name="overlap"))
    return graph


clustered = pgm.infer(add_clustering(pgm.FactorGraph()), pgm.Enumeration()).assignment["y"]
assert clustered.tolist() == [0, 1, 0, 1, 1, 0]
draw_scene("Clustering alone swaps the last two", clustered)

# %% [markdown]
# The search was exact, so the fault is the model's: seen from behind, Ann really does look a little more like
# Bo. Notice that it is only a little. The wrong answer wins by 0.6 points.
#
# ## Linking alone
#
# The paper has a matrix $O$, with $O_{ij} = 1$ when $j$ continues $i$. We store each row as one variable:
# state 0 ends the track, and state $s$ picks the $s$-th candidate. So a tracklet cannot have two successors.
# To stop it having two *predecessors* we need $\psi_{p1}$ (Eq. 5), a `Cardinality` factor for each column:
#
# $$
# \mathrm{linking}(O) = \lambda_1 \sum_{ij} M_{ij} O_{ij},
# \qquad \sum_i O_{ij} \le 1.
# $$
#
# $M_{ij}$ says how well $j$ continues $i$ (Eq. 3). Motion always prefers a straight line. We make it unsure
# at the first meeting, as if the two had slowed down, and sure at the second.

# %%
# Each row: from, to, the state that makes this link, and its motion score.
candidates = np.array(
    [
        [0, 2, 1, 2.0],  # turning back, which is the truth
        [0, 3, 2, 2.5],
        [1, 2, 1, 2.5],
        [1, 3, 2, 2.0],
        [2, 4, 1, 3.0],  # passing, which is the truth
        [2, 5, 2, 1.0],
        [3, 4, 1, 1.0],
        [3, 5, 2, 3.0],
    ]
)
source, target, state = candidates[:, :3].T.astype(int)


def add_linking(graph):
    link = graph.variables("link", 6, states=[3, 3, 3, 3, 1, 1])  # the last two can only end
    motion = np.zeros((6, 3))
    motion[source, state] = candidates[:, 3]
    graph.add(pgm.Unary(link, motion, name="motion"))
    graph.add(pgm.Cardinality(link[source], state, groups=target, at_most=1, name="one predecessor"))
    return graph


linked = pgm.infer(add_linking(pgm.FactorGraph()), pgm.Hungarian()).assignment["link"]
assert linked.tolist() == [2, 1, 1, 2, 0, 0]
draw_scene("Linking alone crosses at the first meeting", links=linked)

# %% [markdown]
# This is lesson 9's assignment problem, so `Hungarian` is exact, and again the model is at fault. Running one
# half after the other would not help: tracks made first cannot be cut by the clustering, and labels made
# first would force the wrong links at the second meeting.
#
# ## The coupling
#
# One more factor, $\psi_{p3}$ (Eq. 7), charges $\lambda_2$ for each link whose ends have different labels:
#
# $$
# \mathrm{score}(y, O) = \mathrm{clustering}(y) + \mathrm{linking}(O) -
# \lambda_2 \sum_{ij} O_{ij}\,[y_i \ne y_j].
# $$
#
# Each term joins three variables. It is a Potts edge between two labels, with a link as the *gate* that
# switches it on.

# %%
graph = add_linking(add_clustering(pgm.FactorGraph()))
graph.add(
    pgm.GatedPotts(
        graph["y"],
        edges=np.column_stack([source, target]),
        gates=graph["link"][source],
        open_states=state,
        disagreement=-pgm.Param("coupling", 1.0),
        name="coupling",
    )
)
graph.draw()

# %% [markdown]
# There are $2^6 \times 3^4 = 5184$ assignments, so we can try them all.

# %%
best = pgm.infer(graph, pgm.Enumeration())
assert best.assignment["y"].tolist() == true_labels
assert best.assignment["link"].tolist() == true_links
draw_scene("Coupled, both are right", best.assignment["y"], best.assignment["link"])

# %% [markdown]
# The coupling knows nothing of Ann and Bo. It only makes the halves agree, and the side that is less sure
# gives way. At the first meeting motion gives up 1 point, where looks would have lost 4. At the second, looks
# give up 0.6, where motion would have lost 4. The marginals show both beliefs turning round as $\lambda_2$
# grows.

# %%
couplings = np.linspace(0, 4, 17)
results = [pgm.infer(graph.with_params(coupling=c), pgm.Enumeration()) for c in couplings]
is_ann = [result.marginals["y"][4, 0] for result in results]
turned_back = [result.marginals["link"][0, 1] for result in results]
assert max(is_ann[0], turned_back[0]) < 0.5 < 0.7 < min(is_ann[-1], turned_back[-1])

plt.figure(figsize=(6, 3), layout="constrained")
plt.plot(couplings, is_ann, label="tracklet 4 is Ann")
plt.plot(couplings, turned_back, "--", label="tracklet 2 continues 0")
plt.axhline(0.5, color="grey", lw=0.5)
plt.gca().set(xlabel="coupling $\\lambda_2$", ylabel="probability of the truth", ylim=(0, 1))
plt.legend()
plt.show()

# %% [markdown]
# ## Solving it without enumeration
#
# A film has thousands of tracklets. But *condition* on the labels, and each coupling factor has only its link
# left: it becomes a unary score, and the whole graph is an assignment problem again. Condition on the links,
# and each becomes a plain Potts edge, or nothing.

# %%
given_labels = pgm.infer(graph.condition(y=true_labels), pgm.Hungarian())
given_links = pgm.infer(graph.condition(link=true_links), pgm.Enumeration())
assert given_labels.assignment["link"].tolist() == true_links
assert given_links.assignment["y"].tolist() == true_labels

# %% [markdown]
# So we take turns, as the paper's Algorithm 1 does. `BlockAscent` solves each block with the other held
# fixed, and the score can never fall. We start it from the two wrong answers, once with our gentle coupling
# and once with a strong one.

# %%
in_turns = pgm.BlockAscent({"y": pgm.Enumeration(), "link": pgm.Hungarian()})
apart = {"y": clustered, "link": linked}
strong = graph.with_params(coupling=10.0)

gentle = pgm.infer(graph, in_turns, start=apart)
stuck = pgm.infer(strong, in_turns, start=apart)
print("gentle coupling:", gentle.trace["score"].round(1))
print("strong coupling:", stuck.trace["score"].round(1))
assert np.isclose(gentle.score, best.score)
assert stuck.score < pgm.infer(strong, pgm.Enumeration()).score - 2
draw_scene("A strong coupling freezes the first mistake", stuck.assignment["y"], stuck.assignment["link"])

# %% [markdown]
# This time the model is right and the *search* fails. The labels obey the wrong links, and then the links
# have no reason to change. Getting out would take four labels and two links changing at once, so the start
# matters. One remedy is to tighten the coupling by degrees: settle the disputes while each half can still
# disobey the other.

# %%
tightened = pgm.infer(strong, in_turns, start=gentle.assignment)
assert np.isclose(tightened.score, pgm.infer(strong, pgm.Enumeration()).score)

# %% [markdown]
# ## The whole model
#
# `pgm.CHMRF` builds this graph from boxes and features. $M_{ij}$ is the log odds that $j$ continues $i$,
# and $V_{ij}$ the log odds that two tracks are one person (lesson 18 compares sets of faces). Each is a
# weighted sum of a few cues, with weights that were learned on labelled films. The engine, `GroupMoves`,
# relabels whole tracks at once. With `coupling=0` the two halves work apart.
#
# The simulator gives us a scene of five people, and the truth to score it by.

# %%
scene = pgm.simulate(people=5, seed=0)
coupled, uncoupled = pgm.CHMRF(5), pgm.CHMRF(5, weights=pgm.Weights(coupling=0))
fit = coupled.fit(scene.tracklets)

_, axes = plt.subplots(2, figsize=(7, 5), layout="constrained")
for ax, title, shown in zip(axes, ["Apart", "Coupled"], [uncoupled.fit(scene.tracklets), fit], strict=True):
    shown.draw(ax)
    ax.set_title(title, loc="left")
plt.show()

# %% [markdown]
# You need no truth to see that the upper answer is wrong: a link that changes rows says that someone became
# someone else. One scene may be luck, so we score six. Accuracy is the share of faces with the right person.


# %%
def accuracy(model, scene):
    labels = model.fit(scene.tracklets).labels  # one for each tracklet
    return pgm.score_tracks(scene.identity, labels[scene.tracklets.index])["accuracy"]


scenes = [pgm.simulate(people=5, seed=seed) for seed in range(6)]
before, after = (np.array([accuracy(model, s) for s in scenes]) for model in (uncoupled, coupled))
print("apart:  ", before.round(2))
print("coupled:", after.round(2))
assert after.mean() > before.mean() + 0.1

# %% [markdown]
# One clear view of a face now serves its whole track. And the result is still an ordinary factor graph, with
# the two layers that we built by hand:

# %%
fit.graph.draw(assignment=fit.assignment)

# %% [markdown]
# Because scores add, every decision has an itemised bill. `explain` changes one tracklet's label to the next
# best, holds all else fixed, and lists what each factor would lose. We ask about a tracklet in mid-track.

# %%
continuing = fit.successors[fit.successors >= 0]
middle = continuing[fit.successors[continuing] >= 0][-1]
reasons = fit.explain(scene.tracklets.ids[middle])
by_factor = reasons.groupby("factor")["margin"].sum()
assert by_factor["psi_p3"] == 2 * pgm.Weights().coupling
by_factor.round(1).to_frame()

# %% [markdown]
# The coupling, `psi_p3`, counts twice, since another label would quarrel with both of the tracklet's links.
#
# ## How many people?
#
# So far we told the model that there are five. It need not be told. $V$ is positive between tracks that are
# likelier to be one person than two, and negative between the rest. So splitting a person loses score, and so
# does merging two. Offered more labels than it needs, the best assignment leaves some empty. This is known as
# *correlation clustering*. Here the labels even start at random, so the graph alone decides.

# %%
for people in (2, 4, 8):
    clear = pgm.simulate(people=people, shots=12, difficulty=0.3, dimensions=64, seed=0)
    found = pgm.CHMRF(init="random").fit(clear.tracklets)
    print(f"{people} people: {found.graph['y'].states[0]} labels offered, and {found.n_people} used")
    assert found.n_people == people

# %% [markdown]
# ## Exercises
#
# 1. In the small scene, work out on paper the least $\lambda_2$ for which the truth is the MAP. Check by
#    enumeration just above and just below it.
# 2. The coupling helps only when the surer half is right. Raise the two wrong motion scores at the first
#    meeting from 2.5 to 5, with $\lambda_2 = 10$. How many labels are wrong now, and how many were without
#    the coupling?
# 3. Simulate scenes with `difficulty=0.3`, where looks seldom mislead. What does the coupling gain there?
#
# [Solutions](solutions/16_chmrf.py)
