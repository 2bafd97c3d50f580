"""A season is its episodes laid end to end, so the model of one video finds the characters of them all.

Each episode's people enter as hints that keep them whole, and that give way to any correction.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from chmrf_pgm.cast.episodes import Episode
from chmrf_pgm.cast.numbering import NEW, kept_apart, lasting_ids
from chmrf_pgm.models.chmrf import CHMRF
from chmrf_pgm.models.fit import Fit
from chmrf_pgm.models.review.hints import Hint, Hints, resolve
from chmrf_pgm.models.review.identities import Contradiction
from chmrf_pgm.pipeline.results import finished_fit
from chmrf_pgm.tracks.tracklets import Tracklets
from chmrf_pgm.viz.report import Film

# Between episodes, so that no track is linked across them.
GAP_SECONDS = 5.0


@dataclass(frozen=True)
class Memory:
    """What the last cast in a folder leaves to the next. Tracklets go by their ids in the season.

    Attributes:
        characters: Each tracklet's character.
        anchors: What each tracklet was when an episode was last added. It stays that, unless corrected.
        gallery_names: The names that a gallery gave, by character.
        next_id: No earlier character has had this id, or a higher one.
        stamps: Those of the season before it grew. Hints made for them still hold.
    """

    characters: dict[str, int] = field(default_factory=dict)
    anchors: dict[str, int] = field(default_factory=dict)
    gallery_names: dict[int, str] = field(default_factory=dict)
    next_id: int = 0
    stamps: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Season:
    """Episodes by name, and how to fit them. The tracklet 17 of the episode ``one`` is ``one/17`` here."""

    episodes: dict[str, Episode]
    embedder: str
    memory: Memory = field(default_factory=Memory)
    model: CHMRF = field(default_factory=CHMRF)
    seed: int = 0
    gallery: Mapping[str, Any] | None = None
    _latest: Fit | None = field(default=None, init=False)  # The next fit reuses its evidence.

    @cached_property
    def films(self) -> list[Film]:
        """Where each episode lies on the season's time line."""
        films, second, frame = [], 0.0, 0
        for name, episode in self.episodes.items():
            own, record = episode.answer.tracklets, episode.record
            second, frame = second - own.seconds.min(initial=0), frame - int(own.frame.min(initial=0))
            films.append(Film(record, float(second), frame, f"{name}/"))
            second += np.ceil(own.seconds.max(initial=record.duration if record else 0) + GAP_SECONDS)
            frame += int(own.frame.max(initial=record.frames if record else 0) + GAP_SECONDS * own.fps) + 1
        return films

    @cached_property
    def tracklets(self) -> Tracklets:
        parts, shot = [], 0
        for film, episode in zip(self.films, self.episodes.values(), strict=True):
            own = episode.answer.tracklets
            shots = own.shot - own.shot.min(initial=0) + shot
            shot = shots.max(initial=shot) + 1
            parts.append(
                {
                    "frame": own.frame + film.frames,
                    "tracklet": _ids(film, own)[own.index],
                    "box": own.box,
                    "feature": own.feature,
                    "shot": shots,
                    "seconds": own.seconds + film.seconds,
                    "frame_seconds": own.frame_seconds,
                    "confidence": own.confidence,
                }
            )
        shared = [name for name in parts[0] if all(part[name] is not None for part in parts)]
        fps = np.median([episode.answer.tracklets.fps for episode in self.episodes.values()])
        columns: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in shared}
        return Tracklets(**columns, fps=fps)

    def places(self) -> Iterator[tuple[str, Episode, np.ndarray]]:
        """Each episode's name, itself, and the places of its tracklets among the season's."""
        for film, (name, episode) in zip(self.films, self.episodes.items(), strict=True):
            yield name, episode, np.searchsorted(self.tracklets.ids, _ids(film, episode.answer.tracklets))

    def fit(self, hints: Hints) -> Fit:
        """A fit whose labels are the characters' lasting ids."""
        everything = self._with_the_episodes_own(hints)
        options = {"seed": self.seed, "hints": everything, "gallery": self.gallery}
        # The model starts by merging whole people, which is nearly all there is to do here. Moves of groups
        # would add little, and most of a long season's time.
        is_plain = (self.model.method, self.model.init, self.model.engine) == ("joint", "merge", None)
        model = replace(self.model, engine="icm") if is_plain else self.model
        fit = self._latest = finished_fit(model, self.tracklets, start=self._latest, **options)
        knowledge, memory = fit._knowledge, self.memory
        labels = kept_apart(
            fit.labels, self._by_place(memory.anchors) >= 0, knowledge.same, self.tracklets.lengths
        )
        ids = lasting_ids(labels, self._by_place(memory.characters), self.tracklets.lengths, memory.next_id)

        from_gallery = memory.gallery_names
        if self.gallery:
            id_of = dict(zip(labels.tolist(), ids.tolist(), strict=True))
            from_gallery = {id_of[label]: name for label, name in fit.names.items() if name in self.gallery}
        fit.labels, fit.names, fit._hints = ids, knowledge.name_people(ids, from_gallery), hints
        fit.n_people = fit.diagnostics["people"] = len(np.unique(ids[ids >= 0]))
        fit._sure_at_most = self._sureness_of_episodes(hints)
        return fit

    def _sureness_of_episodes(self, hints: Hints) -> np.ndarray:
        """The episodes' people are taken as given, so their doubt stays until the season's hints lift it."""
        sureness = np.ones(len(self.tracklets))
        for _, episode, places in self.places():
            if (own := episode.answer.sureness) is not None:
                sureness[places] = np.where(episode.answer.labels >= 0, own, 1.0)
        knowledge = resolve(hints, self.tracklets, None)
        sureness[knowledge.told] = sureness[knowledge.same] = 1.0
        return sureness

    def _by_place(self, values: dict[str, int]) -> np.ndarray:
        return np.array([values.get(own, NEW) for own in self.tracklets.ids.tolist()], dtype=np.int64)

    def _with_the_episodes_own(self, hints: Hints) -> Hints:
        """The season's hints, and whatever the episodes and the earlier cast say that agrees with them."""
        inherited = dict.fromkeys(hint for name in self.episodes for hint in self._told_by(name))
        inherited |= dict.fromkeys(hint for name in self.episodes for hint in self._people_of(name))
        # A tracklet that is said to differ from another is free to leave its episode's person.
        freed = {hint.tracklet for hint in hints._hints if hint.kind == "different"}
        loose = [hint for hint in inherited if hint.kind in ("person", "group") and hint.tracklet in freed]
        for hint in hints._hints + loose:
            inherited.pop(hint, None)
        while True:
            together = hints + Hints._of(inherited)
            try:
                resolve(together, self.tracklets, None)
            except Contradiction as error:
                if not (yielding := [hint for hint in error.hints if hint in inherited]):
                    raise
                del inherited[yielding[-1]]
            else:
                return together

    def _told_by(self, name: str) -> Iterator[Hint]:
        """An episode's corrections. Its names can be overruled, and its groups are its own."""
        for hint in self.episodes[name].hints._hints:
            value = f"{name}/{hint.value}" if hint.kind in ("same", "different", "group") else hint.value
            kind = "person" if hint.kind == "name" else hint.kind
            yield Hint(kind, f"{name}/{hint.tracklet}", value, hint.where)

    def _people_of(self, name: str) -> Iterator[Hint]:
        """Hints that keep each person of an episode, or each anchored character, whole and named."""
        answer = self.episodes[name].answer
        for own, person in zip(answer.tracklets.ids.tolist(), answer.labels.tolist(), strict=True):
            tracklet = f"{name}/{own}"
            if person in answer.names:
                yield Hint("person", tracklet, answer.names[person])
            if (character := self.memory.anchors.get(tracklet, NEW)) >= 0:
                yield Hint("group", tracklet, f"character {character}")
            elif person >= 0:
                yield Hint("group", tracklet, f"{name}/person {person}")


def _ids(film: Film, own: Tracklets) -> np.ndarray:
    return np.array([f"{film.prefix}{tracklet}" for tracklet in own.ids.tolist()], dtype=str)
