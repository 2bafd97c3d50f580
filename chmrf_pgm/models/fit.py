"""The answer of the CHMRF, and what can be asked of it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from chmrf_pgm.models.links import END, tracks_of
from chmrf_pgm.models.review.hints import Hints, Knowledge, as_hints, tracklet_number
from chmrf_pgm.models.solution import Solution
from chmrf_pgm.support.checks import check_count
from chmrf_pgm.support.files import PathLike
from chmrf_pgm.tracks.tracklets import Tracklets

if TYPE_CHECKING:
    import pandas as pd

    from chmrf_pgm.models.review.doubt import Doubt


class Fit:
    """Who is who, as found by `CHMRF.fit`.

    Arrays have one entry for each tracklet, in the order of ``tracklets.ids``. To get one for each face,
    index them by ``tracklets.index``. Probabilities are worked out when first asked for.

    Attributes:
        tracklets: The input.
        labels: Each tracklet's person, or -1 for nobody.
        tracks: Each tracklet's track.
        successors: The place of the tracklet that follows each in its track, or -1.
        n_people: How many people were found.
        names: The name of each person that hints or a gallery have named.
        graph: The graph that was solved.
        assignment: The states of that graph's blocks.
        score: The graph's score for them.
        diagnostics: What ``result.json`` reports, such as the ``"next_choices"`` for the number of people.
        notes: Cautions about the answer, in sentences.
    """

    def __init__(
        self,
        tracklets: Tracklets,
        solution: Solution,
        *,
        settings: dict[str, Any],
        hints: Hints,
        knowledge: Knowledge,
        gallery: Mapping[str, Any] | None,
        run: dict[str, Any],
        fit_again: Callable[..., "Fit"],
    ) -> None:
        self._solution, self._arguments, self._fit_again = solution, settings, fit_again
        self._hints, self._knowledge, self._gallery = hints, knowledge, gallery
        self.tracklets, self.graph, self.assignment = tracklets, solution.graph, solution.assignment
        self.labels = self.assignment["y"].copy() if solution.people is None else solution.people
        self.successors = solution.candidates.successors(self.assignment["link"])
        self.tracks = tracks_of(self.successors)
        self.score = self.graph.score(self.assignment)
        # Where hints come from another fit, this one is no surer than that was.
        self._sure_at_most = np.ones(len(tracklets))
        present = set(self.labels.tolist()) - {-1}
        self.n_people = len(present)
        self.names = knowledge.name_people(self.labels, solution.names)

        first, second = self.labels[tracklets.overlaps].T
        self._clashes = tracklets.overlaps[(first == second) & (first >= 0)]
        self.diagnostics = {
            "faces": tracklets.n_faces,
            "tracklets": len(tracklets),
            "tracks": len(np.unique(self.tracks)),
            "people": self.n_people,
            "nobody": int((self.labels == -1).sum()),
            "overlap_violations": len(self._clashes),
            "score": self.score,
            **solution.diagnostics,
            **run,
        }
        self.notes = tuple(self._notes())

    @property
    def probabilities(self) -> np.ndarray:
        """The probability that each tracklet's person is right."""
        return np.minimum(self._doubt.person, self._sure_at_most) if self._doubt else np.empty(0)

    @property
    def link_probabilities(self) -> np.ndarray:
        """The probability that each tracklet's successor, or the end of its track, is right."""
        return self._doubt.link if self._doubt else np.empty(0)

    def link_matrix(self) -> csr_array:
        """The paper's O, sparse: 1 from each tracklet to its successor, or on the diagonal where a track
        ends.
        """
        own = np.arange(len(self.tracklets))
        columns = np.where(self.successors == END, own, self.successors)
        return csr_array((np.ones(len(own), dtype=np.int8), (own, columns)), shape=(len(own), len(own)))

    def explain(self, tracklet: Any, *, link: bool = False, instead: Any = None) -> "pd.DataFrame":
        """The factors that decided a tracklet's person, or its link, over the next best choice.

        Args:
            tracklet: A tracklet's id.
            link: Whether to explain its successor, and not its person.
            instead: The choice to compare with: a person, or for a link a tracklet's id or ``"end"``.

        Returns:
            A row for each factor that differs: its name, the ``tracklets`` it joins, and its ``margin`` in
            favour of the choice made. The margins add up to the whole score's. ``attrs`` has ``"chosen"`` and
            ``"instead"``.
        """
        from chmrf_pgm.models.review.explanation import explain

        return explain(
            self._solution,
            self.tracklets,
            self.labels,
            tracklet_number(self.tracklets, tracklet, "explain"),
            link,
            instead,
        )

    def questions(self, count: int = 10) -> "pd.DataFrame":
        """The pairs of tracklets most worth asking a person about, best first.

        Returns:
            The ids ``tracklet`` and ``other``, whether the fit has them as the ``same`` person, and
            ``expected_faces``, the number that an answer is expected to mend.
        """
        from chmrf_pgm.models.review.questions import rank_questions

        check_count("count", count, least=0)
        return rank_questions(self._doubt, self.labels, self.tracklets, self._knowledge, count)

    def refit(self, hints: Hints | PathLike, *, replace: bool = False) -> "Fit":
        """Fit again with these hints added to the earlier ones or, to ``replace`` those, in their place.

        The evidence is reused, and people keep their numbers.
        """
        hints = as_hints(hints)
        return self._fit_again(
            hints=hints if replace else self._hints.then(hints, self.tracklets, self.labels), start=self
        )

    def to_frame(self, *, doubt: bool = True) -> "pd.DataFrame":
        """The table of ``faces.csv``: a row for each face, in the input's order. ``doubt`` adds the
        probabilities.
        """
        from chmrf_pgm.models.outputs import faces_table

        return faces_table(self, doubt)

    def save(self, folder: PathLike, *, doubt: bool = True, replace: bool = False) -> None:
        """Write ``faces.csv``, ``result.json`` and ``timeline.png`` into ``folder``, all or none.

        A folder that holds the result of other tracklets, or your own files of those names, is refused
        unless ``replace`` is true.
        """
        from chmrf_pgm.models.outputs import save_fit

        save_fit(self, folder, doubt, replace)

    def draw(self, ax: Any = None) -> Any:
        """Draw who is on screen when, and return the matplotlib figure."""
        from chmrf_pgm.models.timeline import draw_timeline

        return draw_timeline(self, ax)

    def __repr__(self) -> str:
        counts = self.diagnostics
        head = (
            f"Fit of the CHMRF ({self._arguments['method']}): {counts['tracklets']:,} tracklets, "
            f"{counts['tracks']:,} tracks, "
            f"{self.n_people:,} {'person' if self.n_people == 1 else 'people'}, score {self.score:.6g}"
        )
        return "\n".join([head, *(f"  note: {note}" for note in self.notes)])

    @cached_property
    def _doubt(self) -> "Doubt | None":
        from chmrf_pgm.models.review.doubt import measure_doubt

        model, is_full = self._solution.model, self.n_people == self._arguments["n_people"]
        return measure_doubt(self._solution, model, self.labels, is_full) if model else None

    def _settings(self) -> dict[str, Any]:
        """The arguments of the model and of its fit, as plain values."""
        return {**self._arguments, "hints": len(self._hints), "gallery": list(map(str, self._gallery or ()))}

    def _notes(self) -> list[str]:
        notes, given, tracklets = [], self._arguments["n_people"], self.tracklets
        clashes, blank = self._clashes, ~tracklets.has_feature
        if blank.all() and len(tracklets):
            outcome = (
                "each track is a person" if given is None else "which tracks share a person is arbitrary"
            )
            notes.append(f"There are no features, so tracklets are linked on motion alone, and {outcome}.")
        elif blank.any():
            notes.append(
                f"{blank.sum():,} of the {len(blank):,} rows have features of all zeros or NaN, and are no "
                "evidence. They take their track's person, and are nobody if it has no other features."
            )
        if len(clashes):
            a, b = tracklets.ids[clashes[0]].tolist()
            more = f", and {len(clashes) - 1} more pairs" * (len(clashes) > 1)
            notes.append(f"Tracklets that share a frame also share a person: {a} and {b}{more}.")
        if given is not None and tracklets.most_in_frame > given and not self._arguments["nobody"]:
            advice = (
                "Raise it, or leave extras as nobody." if len(clashes) else "The rest are left as nobody."
            )
            crowded = (
                f"One frame has {tracklets.most_in_frame} faces, more than the number of people, {given}."
            )
            notes.append(f"{notes.pop() + ' ' if len(clashes) else ''}{crowded} {advice}")
        if given is None and self.diagnostics.get("strangers_measured") is False and len(tracklets) > 1:
            notes.append(
                "Most tracklets look rather alike, so the video hardly shows how unlike two people are, and "
                "their number is a guess. Give it if you know it."
            )
        evident = min(self.n_people, self.diagnostics.get("people_by_evidence", self.n_people))
        if given is not None and 0 < evident < given / 2:
            notes.append(f"You gave {given} people, but the faces suggest {evident}. Check that number.")
        if self._gallery and not self.names and len(tracklets):
            notes.append(
                "Nobody resembles the gallery enough to get a name. Check that it shows this cast, and that "
                "its features were made as the tracklets' were."
            )
        if len(broken := self._knowledge.broken_by(self.assignment["y"])):
            a, b = tracklets.ids[broken[0]].tolist()
            notes.append(f"Some hints were not met, such as that on {a} and {b}. Check the number of people.")
        if self.diagnostics["interrupted"]:
            notes.append("The fit was interrupted, and this is its answer so far.")
        return notes
