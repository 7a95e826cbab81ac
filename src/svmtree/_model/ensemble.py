"""One or more trees, each behind its own feature pipeline, that answer together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from svmtree._model.descent import Descent
from svmtree._model.held_out import HeldOut, KnownSources
from svmtree._model.memory import Memory
from svmtree._model.novelty import STRANGE_FROM
from svmtree._model.ranking import Ranking, measure_fit, rank_classes, rank_descent, rank_scores
from svmtree._model.serialization import deserialize_model, serialize_model
from svmtree._model.tree import Tree
from svmtree._model.tree_model import TreeModel
from svmtree._preprocessing.checks import extreme_value_error, remap_row_numbers
from svmtree._preprocessing.pipeline import FeaturePipeline
from svmtree._preprocessing.scaler import LARGEST, stored_values
from svmtree._preprocessing.warp import Warp
from svmtree._utils.archive import VERSION, Content, check_pickle_version
from svmtree._utils.arrays import Array, Labels, Matrix, batch_slices
from svmtree._utils.csr import Rows
from svmtree._utils.fields import Fields, require
from svmtree._utils.text import format_count
from svmtree._utils.workers import Workers, thread_count

# From a batch's scores to one result for each row.
Answer: TypeAlias = "Callable[[Array], Array] | BestClasses"

_SQUARE_OVERFLOWS = 1e150
_MOST_SCORES = 1 << 19  # In one batch.
_MOST_RANKED = 128  # A longer list is sorted out of the full row.

Result = TypeVar("Result")


class BestClasses(NamedTuple):
    """An `Answer` that needs only each row's best classes, which a single tree finds directly."""

    k: int = 1
    flat: bool = True  # Whether the result has shape (n_samples,), and not (n_samples, k).
    labels: Labels | None = None  # What to give in place of the classes' numbers.

    def __call__(self, scores: Array) -> Array:
        if self.k == 1:
            return self.finish(scores.argmax(1)[:, None])
        return self.finish((-scores).argsort(1, kind="stable")[:, : self.k])

    def finish(self, classes: Array) -> Array:
        classes = classes[:, 0] if self.flat else classes
        return classes if self.labels is None else self.labels[classes]


class Member(NamedTuple):
    """A tree, the pipeline that feeds it, and its share of the average."""

    pipeline: FeaturePipeline
    model: TreeModel
    weight: float = 1.0

    @property
    def reads_terms(self) -> bool:
        """Whether the tree is linear on sparse rows, as it is for texts."""
        return self.pipeline.sparse and not self.model.functions.expansions

    def transform(self, X: Matrix) -> Rows:
        """Return the rows that the tree takes. Missing and overflowing values are refused."""
        values = stored_values(rows := self.pipeline.transform(X))
        if not np.isfinite(values).all():
            if not (self.model.is_bounded and float(abs(X).max()) < _SQUARE_OVERFLOWS):
                raise extreme_value_error(X)
            np.clip(values, -10 * LARGEST, 10 * LARGEST, out=values)
        return rows

    def search(self, X: Matrix) -> Descent:
        descent = self.model.search.run(self.transform(X))
        if not descent.scores.max(initial=0) < np.inf:
            raise extreme_value_error(X, np.flatnonzero(~(descent.scores.max(1) < np.inf)))
        return descent

    def strangeness(self, X: Matrix) -> Array:
        """Return `Novelty.measure`, and more for a value beyond the ends of a learned curve."""
        found = self.model.novelty.measure(self.transform(X))
        for step in self.pipeline.steps:
            if isinstance(step, Warp):  # It is level there, and so hides how far out a value is.
                return found + STRANGE_FROM * np.log1p(step.overshoot(X))
            X = step.transform(X)
        return found

    def scores(self, X: Matrix) -> Array:
        return self.search(X).class_scores(self.model.tree)


@dataclass(frozen=True)
class Ensemble:
    """Gives one score for each sample and class, from which every other answer follows.

    The score is the logarithm of the members' weighted mean probability, times `temperature`, plus
    the class's offset. A single member without either passes its own scores through. The first
    member leads: its tree is the one that is shown and explained.
    """

    members: tuple[Member, ...]
    n_features: int
    temperature: float = 1.0
    offsets: Array | None = None  # They move the decision, and leave the probabilities alone.
    held_out: HeldOut | None = None  # Of the hardest kind of new row.
    known: KnownSources | None = None
    memory: Memory | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # A pickle holds the model file's content, so it does not depend on the classes' names.
        return _unpickle, (self.serialize(), self.tree.n_classes, self.n_features, VERSION)

    @property
    def leader(self) -> Member:
        return self.members[0]

    @property
    def tree(self) -> Tree:
        return self.leader.model.tree

    @property
    def n_stored_rows(self) -> int:
        """The training rows that the trees hold as support vectors, each counted for every tree."""
        vectors = (member.model.functions.vectors for member in self.members)
        return sum(len(each) for each in vectors if each is not None)

    def describe_stored_rows(self) -> str:
        """Return what a reader of the model's file could learn of the training rows."""
        if not self.n_stored_rows:
            return "no training rows"
        return (
            f"{format_count(self.n_stored_rows, 'support vector')}, which are training rows; "
            "a linear kernel holds none"
        )

    def describe_average(self) -> str:
        """Return a sentence that says whose tree is shown, or "" if there is only one."""
        if len(self.members) == 1:
            return ""
        return (
            f"The model averages {len(self.members)} trees. "
            f"This is the leading one, with {self.leader.weight:.0%} of the weight."
        )

    def predict_in_batches(self, X: Matrix, answer: Answer, n_jobs: int | None) -> Array:
        """Apply `answer` to one batch of rows after another, and join the results."""
        if isinstance(answer, BestClasses) and self._is_plain and answer.k <= _MOST_RANKED:
            k = min(answer.k, self.tree.n_classes)
            found = self._map_batches(
                lambda X, _: rank_classes(self.tree, self.leader.search(X), k)[0], X, n_jobs, False
            )
            return answer.finish(np.concatenate(found) if found[1:] else found[0])
        found = self._map_batches(lambda X, _: answer(self.scores(X)), X, n_jobs, True)
        return np.concatenate(found) if found[1:] else found[0]

    def rank(self, X: Matrix, k: int, n_jobs: int | None, given: Array | None = None) -> Ranking:
        """Return each row's `k` best classes, and the probability of its class in `given`."""
        k, full_rows = min(k, self.tree.n_classes), not self._is_plain or k > _MOST_RANKED
        classes = np.zeros(X.shape[0], np.int64) if given is None else given

        def rank_batch(X: Matrix, part: slice) -> Ranking:
            if not full_rows:
                return rank_descent(self.leader.model, self.leader.search(X), k, classes[part])
            scores, fit = self.scores_and_fit(X)
            return rank_scores(scores, self.probabilities(scores), k, classes[part], fit)

        batches = self._map_batches(rank_batch, X, n_jobs, full_rows)
        return Ranking(*map(np.concatenate, zip(*batches, strict=True)))

    def _map_batches(
        self,
        task: Callable[[Matrix, slice], Result],
        X: Matrix,
        n_jobs: int | None,
        full_rows: bool,
    ) -> list[Result]:
        """Return `task` of each batch and its place. With `full_rows`, it scores all classes."""
        n_rows, size = X.shape[0], min(member.model.search.batch_size for member in self.members)
        size = min(size, max(16, _MOST_SCORES // self.tree.n_classes)) if full_rows else size
        if n_rows <= size:
            return [task(X, slice(0, n_rows))]

        def run_batch(part: slice) -> Result:
            with remap_row_numbers(range(part.start, part.stop)):
                return task(X[part], part)

        with Workers(thread_count(n_jobs)) as workers:
            return workers.map(run_batch, batch_slices(n_rows, -(-n_rows // -(-n_rows // size))))

    def scores(self, X: Matrix) -> Array:
        """Return shape (n_samples, n_classes) for features of shape (n_samples, n_features)."""
        return self.leader.scores(X) if self._is_plain else self.scores_and_fit(X)[0]

    def scores_and_fit(self, X: Matrix) -> tuple[Array, Array]:
        """Return `scores`, and each row's `Ranking.fit`."""
        found = [(m.weight, m.model, m.search(X)) for m in self.members]
        fit = sum(weight * measure_fit(model, descent) for weight, model, descent in found)
        if self._is_plain:
            return found[0][2].class_scores(self.tree), np.asarray(fit)
        shares = (
            w * _normalize(m.log_odds(descent.class_scores(m.tree))) for w, m, descent in found
        )
        scores = self.temperature * np.log(sum(shares))
        return scores if self.offsets is None else scores + self.offsets, np.asarray(fit)

    def strangeness(self, X: Matrix, n_jobs: int | None) -> Array:
        """Return each row's distance from the training data, by each member, shape (n, members)."""

        def measure(X: Matrix, _: slice) -> Array:
            return np.column_stack([member.strangeness(X) for member in self.members])

        return np.concatenate(self._map_batches(measure, X, n_jobs, False))

    def log_odds(self, scores: Array) -> Array:
        """Return calibrated log odds relative to each sample's top class, shaped like `scores`."""
        model = self.leader.model
        if self._is_plain:
            return model.log_odds(scores)
        scores = scores if self.offsets is None else scores - self.offsets
        return model.clip_log_odds(scores - scores.max(1, keepdims=True), scores.argmax(1))

    def probabilities(self, scores: Array) -> Array:
        return _normalize(self.log_odds(scores))

    def log_probabilities(self, scores: Array) -> Array:
        odds = self.log_odds(scores)
        return odds - np.log(np.exp(odds).sum(1, keepdims=True))

    def groups(self, scores: Array, confidence: float, labels: Labels) -> Array:
        """Return the labels under each row's deepest node that is probable enough, best first."""
        found = np.empty(len(scores), object)
        for row, node in enumerate(self._confident_nodes(scores, confidence)):
            classes = np.sort(self.tree.classes(node))
            found[row] = labels[classes[(-scores[row, classes]).argsort(kind="stable")]]
        return found

    def serialize(self) -> Content:
        members = [
            {"pipeline": pipeline.serialize(), "model": serialize_model(model), "weight": weight}
            for pipeline, model, weight in self.members
        ]
        return {
            "members": members,
            "temperature": self.temperature,
            "offsets": self.offsets,
            "held_out": self.held_out and self.held_out.serialize(),
            "known": self.known and self.known.serialize(),
            "memory": self.memory and self.memory.serialize(),
        }

    @classmethod
    def deserialize(cls, fields: Fields, n_classes: int, n_features: int) -> Self:
        members = []
        for entry in fields.sections("members"):
            pipeline = FeaturePipeline.deserialize(entry.section("pipeline"), n_features)
            model = deserialize_model(entry.section("model"), n_classes, pipeline.scaler)
            members.append(Member(pipeline, model, entry.number("weight", 1e-9, 1.0)))
        require(members, "members")
        offsets = fields.array("offsets", np.float64, n_classes) if fields.has("offsets") else None
        require(offsets is None or np.abs(offsets).max() < 500, "offsets")
        return cls(
            tuple(members),
            n_features,
            fields.number("temperature", 1e-3, 1e3),
            offsets,
            fields.optional("held_out", HeldOut.deserialize, n_classes),
            fields.optional("known", KnownSources.deserialize, n_classes, n_features),
            fields.optional("memory", Memory.deserialize, n_classes, n_features),
        )

    @property
    def _is_plain(self) -> bool:
        return len(self.members) == 1 and self.temperature == 1 and self.offsets is None

    def _confident_nodes(self, scores: Array, confidence: float) -> Array:
        tree = self.tree
        upto = np.zeros((len(scores), tree.n_classes + 1))
        self.probabilities(scores)[:, tree.order].cumsum(1, out=upto[:, 1:])
        mass = upto[:, tree.first + tree.sizes] - upto[:, tree.first]
        # The root stands in where rounding leaves every node short; no class is ever ruled out.
        reaches = (mass >= confidence) & (confidence < 1)
        return np.where(reaches, tree.depths + mass / 2, -1.0).argmax(1)


top_class = BestClasses()  # The `Answer` that gives the number of each sample's best class.


def _normalize(log_odds: Array) -> Array:
    odds = np.exp(log_odds)
    return odds / odds.sum(1, keepdims=True)


def _unpickle(content: Content, n_classes: int, n_features: int, version: int) -> Ensemble:
    check_pickle_version(version)
    return Ensemble.deserialize(Fields(content), n_classes, n_features)
