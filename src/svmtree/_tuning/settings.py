"""What a tuned fit is given: its rows, the caller's settings, and the means to run."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from svmtree._training.config import Progress
from svmtree._training.labelled import LabelledData
from svmtree._training.large.sampling import Sample
from svmtree._training.validation.clues import Clues
from svmtree._tuning.evaluation import Scorer
from svmtree._utils.arrays import Array, InputData, Matrix
from svmtree._utils.workers import WorkersFactory


class TuningData(NamedTuple):
    """The rows to tune on, with what is known about them."""

    labelled: LabelledData
    groups: InputData = None
    clues: Clues = Clues()
    # Gives all rows, in an encoding that is learned from those that have one of the given weights.
    recode: Callable[[Array], Matrix] | None = None
    costs: Array | None = None  # Of missing each class.


class TuningSettings(NamedTuple):
    """`SDTClassifierCV`'s parameters, checked. None leaves a choice to the search."""

    metrics: list[str] | None
    kernels: list[str] | None
    gammas: list[float] | None
    Cs: list[float] | None
    node_kernels: bool
    n_landmarks: int | str | None
    cv: int | Iterable[tuple[Array, Array]] | None  # A number of folds, or the folds' rows.
    scorer: Scorer | None
    ranks_rows: bool  # Whether the scorer looks beyond the most probable class.
    time_budget: float | None
    split: str
    decision: str
    hierarchy: Any
    seed: int


class Job(NamedTuple):
    """How one model is to be fitted. `deadline` is on the clock of `time.monotonic`."""

    settings: TuningSettings
    make_workers: WorkersFactory
    progress: Progress
    deadline: float
    sample: Sample | None = None  # Of a Dask collection.
