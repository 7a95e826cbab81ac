"""The whole fit on a sample and the rows beyond it."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from svmtree._inputs.canonical import Canonical, canonical
from svmtree._inputs.checks import placed_among
from svmtree._runtime.arrays import owners
from svmtree._streaming.landmarks import Landmarks
from svmtree._streaming.passes import block_of
from svmtree._streaming.polishing import Polisher
from svmtree._streaming.sampling import Sample
from svmtree._streaming.starts import Starter
from svmtree._training.progress import Progress
from svmtree._training.recipe import Recipe, crew_of
from svmtree._training.space import Space
from svmtree._training.trainer import Crew, Trained

_LEAST_COVERAGE = 0.7
TOO_LARGE_TO_GATHER = (
    "An exact kernel fit needs all rows in one place. Pass n_landmarks, such as 1000, to fit "
    "partition by partition, or gather the rows with X.compute()."
)


def landmark_crew(space: Space, chosen: Canonical, count: int | None) -> Crew:
    """For rows that the space holds in full. Without a count, the fit is exact."""
    if count is None or space.learner.linear:
        return crew_of(space, chosen)
    crew = crew_of(space, chosen, Landmarks(space, chosen.class_starts, count).train)
    return crew._replace(least_coverage=_LEAST_COVERAGE)


def streamed(
    sample: Sample,
    recipe: Recipe,
    space_of: Callable[[Any, Canonical], Space],
    n_landmarks: int | None,
    progress: Progress,
) -> Trained:
    """`support` numbers the rows of the whole."""
    data = sample.data
    with placed_among(sample.rows):
        chosen = canonical(data.X, data.codes, data.weights, recipe.seed, None)
        space = space_of(data.X, chosen)
    if sample.is_everything:
        crew = landmark_crew(space, chosen, n_landmarks)
    else:
        landmarks = Landmarks(space, chosen.class_starts, n_landmarks or 0)
        crew = _polishing_crew(sample, landmarks, recipe.C)
    trained = recipe.trained(space, chosen, recipe.tree(space, chosen, progress), progress, crew)
    return trained._replace(support=sample.rows[trained.support])


def _polishing_crew(sample: Sample, landmarks: Landmarks, C: float) -> Crew:
    (X, codes, weights, classes, factors, _), spare = sample.rest, sample.spare
    workers, costs = landmarks.space.learner.workers, C * weights * factors[codes]
    prepare = functools.partial(block_of, frame=landmarks.space.frame, n_classes=classes.size)
    blocks = X.each(workers.placed, prepare, X.cut(codes), X.cut(costs))
    own = codes[spare]
    stand_for = np.bincount(codes, costs)[own] / np.bincount(own, sample.spare_weights)[own]
    with placed_among(spare):
        probe = prepare(X.gathered(spare, workers), own, sample.spare_weights * stand_for)
    starter = Starter(landmarks, probe, sample.inflation[owners(landmarks.class_starts)])
    polisher = Polisher(starter, blocks)
    pairs, scorers = polisher.for_rivals(scorers=False), polisher.for_rivals(scorers=True)
    return Crew(polisher.train, pairs.train, scorers.train, sample.class_sizes, _LEAST_COVERAGE)
