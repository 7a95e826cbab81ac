"""Tell the user about a fit: the progress bar, scikit-learn's callbacks, and warnings."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from svmtree._model.tree_model import TreeModel
from svmtree._solvers.learner import Report
from svmtree._training.fitting import FittedTree
from svmtree._training.progress import Progress
from svmtree._utils.arrays import Array, Labels
from svmtree._utils.text import format_list
from svmtree._utils.warn import warn_caller

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # Before scikit-learn 1.9.

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


__all__ = [
    "CallbackSupportMixin",
    "report_progress",
    "find_unconverged",
    "warn_if_unconverged",
    "with_callbacks",
]

_BAR = "{desc:<8} {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} left"


class _Reporter(Progress):
    def __init__(self, estimator: Any, context: Any, bar: Any, share: float = 1.0) -> None:
        self._estimator, self._context, self._bar, self._share = estimator, context, bar, share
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
def report_progress(estimator: Any, X: Any, y: Any) -> Iterator[Progress]:
    """The progress of one call to `fit`, which must be decorated `with_callbacks`."""
    context = None
    if hasattr(estimator, "_skl_callbacks") or hasattr(estimator, "_parent_callback_ctx"):
        context = estimator._init_callback_context(max_subtasks=None)  # noqa: SLF001  (scikit-learn's hook)
        context.call_on_fit_task_begin(estimator=estimator, X=X, y=y)
    with _bar() if estimator.verbose else contextlib.nullcontext() as bar:
        yield _Reporter(estimator, context, bar)
        if bar is not None:
            bar.set_description_str("fitted")
            bar.update(1 - bar.n)
    if context is not None:
        context.call_on_fit_task_end(estimator=estimator, X=X, y=y, reconstruction_attributes={})


def _bar() -> Any:
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

    return Bar(total=1.0, bar_format=_BAR, smoothing=0, miniters=0)


def find_unconverged(gaps: Array, tol: float) -> Array:
    """A gap a little above a tight `tol` is float32 rounding, and changes no prediction."""
    return (~(gaps <= max(tol, 1e-5))).nonzero()[0]


def warn_if_unconverged(fitted: FittedTree, tol: float, classes: Labels) -> None:
    model, gaps = fitted.member.model, fitted.gaps
    short = find_unconverged(gaps, tol)
    if not short.size:
        return
    worst = int(short[np.nan_to_num(gaps[short], nan=np.inf).argmax()])
    others = f", as did {short.size - 1} more of the {gaps.size} classifiers" * (short.size > 1)
    warn_caller(
        f"The solver reached its work limit at {_named(model, worst, classes)} with an optimality "
        f"gap of {gaps[worst]:.2g} against tol={tol:g}{others}. The likely cause is features on "
        "very different scales, or a very large C, gamma or degree. Standardise the features, or "
        "use SDTClassifierCV.",
        ConvergenceWarning,
    )


def _named(model: TreeModel, function: int, classes: Array) -> str:
    tree = model.tree
    if function < tree.n_inner or model.runoff is None:
        left, right = (
            format_list(classes[tree.classes(v)].tolist(), 3) for v in tree.children[function]
        )
        return f"node {function} ({left} against {right})"
    rival, pairs = function - tree.n_inner, model.runoff.rerankers.pairs
    members = [rival] if pairs is None else list(divmod(pairs[rival], tree.n_classes))
    return f"the run-off classifier for {format_list(classes[members].tolist())}"
