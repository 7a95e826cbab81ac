"""Tell the user about a fit: the progress bar, scikit-learn's callbacks, and warnings."""

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from svmtree._model.members import TreeMember
from svmtree._model.tree_model import TreeModel
from svmtree._solvers.learner import Report
from svmtree._training.config import Progress
from svmtree._training.fitting import FittedTree
from svmtree._utils.arrays import Array, InputData, Labels
from svmtree._utils.text import format_list
from svmtree._utils.warn import warn_caller

if TYPE_CHECKING:
    from sklearn.callback import CallbackContext
    from tqdm import tqdm

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # Before scikit-learn 1.9.

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    with_callbacks = lambda method: method  # noqa: E731  (a def would trip the manual's builder)


__all__ = [
    "CallbackSupportMixin",
    "delegate_callbacks",
    "find_unconverged",
    "report_progress",
    "warn_if_unconverged",
    "with_callbacks",
]

_BAR = "{desc:<8} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"


class _Reporter(Progress):
    """Passes a fit's progress to the bar and to scikit-learn's callbacks, where there are any."""

    def __init__(
        self,
        estimator: BaseEstimator,
        context: "CallbackContext | None",
        bar: "tqdm | None",
        share: float = 1.0,
    ) -> None:
        self._estimator = estimator
        self._context = context
        self._bar = bar
        self._share = share
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def phase(self, name: str, share: float) -> Iterator[Report]:
        task = self._context and self._context.subcontext(task_name=name)
        if task:
            task.call_on_fit_task_begin(estimator=self._estimator)
        if self._bar is not None:
            self._bar.set_description_str(name)
        yield lambda done: self._advance(done * share * self._share)
        if task:
            task.call_on_fit_task_end(estimator=self._estimator)

    def part(self, share: float) -> Progress:
        return _Reporter(self._estimator, self._context, self._bar, share)

    def _advance(self, share: float) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(min(share, 1 - self._bar.n))


@contextlib.contextmanager
def report_progress(estimator: BaseEstimator, X: InputData, y: InputData) -> Iterator[Progress]:
    """Yield the `Progress` of one call to `fit`, which must be decorated `with_callbacks`."""
    with (
        _fit_task(estimator, X, y) as context,
        _make_bar() if estimator.verbose else contextlib.nullcontext() as bar,
    ):
        yield _Reporter(estimator, context, bar)
        if bar is not None:
            bar.set_description_str("fitted")
            bar.update(1 - bar.n)


@contextlib.contextmanager
def delegate_callbacks(
    estimator: BaseEstimator, inner: BaseEstimator, X: InputData, y: InputData
) -> Iterator[None]:
    """Like `report_progress`, for an estimator that leaves the work to an `inner` one."""
    with _fit_task(estimator, X, y) as context:
        task = context and context.subcontext(task_name="tree")
        with task.propagate_callback_context(inner) if task else contextlib.nullcontext():
            yield


@contextlib.contextmanager
def _fit_task(
    estimator: BaseEstimator, X: InputData, y: InputData
) -> "Iterator[CallbackContext | None]":
    if not hasattr(estimator, "_skl_callbacks") and not hasattr(estimator, "_parent_callback_ctx"):
        yield None
        return
    context = estimator._init_callback_context(max_subtasks=None)  # noqa: SLF001  (its own hook)
    context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    yield context
    context.call_on_fit_task_end(estimator=estimator, X=X, y=y, reconstruction_attributes={})


def _make_bar() -> "tqdm":
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

    return Bar(total=1.0, bar_format=_BAR, smoothing=0, miniters=0)


def find_unconverged(gaps: Array, tol: float) -> Array:
    """Return the indices of the optimality gaps that are NaN or above the tolerance.

    A gap a little above a tight `tol` is float32 rounding, and changes no prediction.
    """
    return (~(gaps <= max(tol, 1e-5))).nonzero()[0]


def warn_if_unconverged(fitted: FittedTree, classes: Labels, max_iter: float = np.inf) -> None:
    """Issue one `ConvergenceWarning`, naming the worst classifier, if any fell short of `tol`."""
    gaps = fitted.gaps
    tol = fitted.tol
    unconverged = find_unconverged(gaps, tol)
    if not unconverged.size:
        return
    worst = int(unconverged[np.nan_to_num(gaps[unconverged], nan=np.inf).argmax()])
    where = "a member of the average"
    if isinstance(fitted.member, TreeMember):
        where = _describe_function(fitted.member.model, worst, classes)
    others = f", as did {unconverged.size - 1} more of the {gaps.size} classifiers" * (
        unconverged.size > 1
    )
    limit = f"max_iter={max_iter}" if fitted.steps >= max_iter else "its work limit"
    warn_caller(
        f"The solver reached {limit} at {where} with an optimality "
        f"gap of {gaps[worst]:.2g} against tol={tol:g}{others}. The likely cause is features on "
        "very different scales, or a very large C, gamma or degree. Standardise the features, or "
        "use SDTClassifierCV.",
        ConvergenceWarning,
    )


def _describe_function(model: TreeModel, function: int, classes: Labels) -> str:
    """Return a phrase that names a node or a reranker by its classes."""
    tree = model.tree
    if function < tree.n_inner or model.runoff is None:
        left, right = (
            format_list(classes[tree.classes(v)].tolist(), 3) for v in tree.children[function]
        )
        return f"node {function} ({left} against {right})"
    reranker = function - tree.n_inner
    pairs = model.runoff.rerankers.pairs
    members = [reranker] if pairs is None else list(divmod(pairs[reranker], tree.n_classes))
    return f"the run-off classifier for {format_list(classes[members].tolist())}"
