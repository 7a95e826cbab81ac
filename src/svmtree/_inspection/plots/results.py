"""Draw a model's results: the confusion matrix, the calibration curve and the tuning scores."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from svmtree._estimators.base import Model, get_predictor
from svmtree._inspection.plots.canvas import get_axes, literal_text
from svmtree._inspection.tally import Tally
from svmtree._inspection.view import ModelView
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, InputData
from svmtree._utils.text import shorten, width

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Classes up to which a confusion matrix has room for names, for counts, and for a cell each.
_MOST_NAMED = 50
_MOST_COUNTED = 26
_MOST_CELLS = 200


def _tally_predictions(view: ModelView, X: InputData, y: InputData) -> Tally:
    X, truth = view.encode_with_classes(X, y)
    tally = Tally()
    best = view.ensemble.rank(X, 1, view.predictor.n_jobs)
    tally.add(truth, best, known=np.zeros(truth.size, bool))  # No plot needs the log loss.
    return tally


def confusion_matrix(
    model: Model, X: InputData, y: InputData, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw the confusion matrix, and return the axes.

    Classes are in the tree's order, so that alike ones form blocks. Colour shows the share of a
    true class's rows. Past 200 classes, neighbours share a cell.
    """
    view = ModelView(get_predictor(model))
    counts = _count_confusions(view, X, y)
    size = len(counts)
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    names = []
    side = 6.0  # Inches.
    if size <= _MOST_NAMED:
        names = [shorten(view.labels[c], 28) for c in view.tree.order]
        per_cell = 0.26 if size <= _MOST_COUNTED else 0.15
        side = max(3, size * per_cell)
    side += 0.065 * max(map(width, names), default=0)
    ax = get_axes(ax, side + 1.8, side + 0.7)
    end = view.tree.n_classes - 0.5
    colours: dict[str, Any] = {"cmap": "Blues", "norm": "log", "vmin": 0.1, "vmax": 100}
    cells: dict[str, Any] = {
        "extent": (-0.5, end, end, -0.5),
        "interpolation": "nearest",
        "aspect": "auto",
    }
    image = ax.imshow(np.ma.masked_equal(100 * shares, 0), **colours, **cells)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="% of the true class's rows", format="%g")
    where = "" if names else ", by place in the tree"
    ax.set(xlabel="predicted" + where, ylabel="true" + where)
    if names:
        rotation = 90 if max(map(width, names)) > 2 else 0
        ax.set_xticks(range(size), names, rotation=rotation, **literal_text(8))
        ax.set_yticks(range(size), names, **literal_text(8))
    if size <= _MOST_COUNTED:
        font_size = 9 if size < 8 else 6.5
        for cell in zip(*counts.nonzero(), strict=True):
            on_dark = shares[cell] > 0.08
            _write_in_cell(ax, cell, _abbreviate_count(counts[cell]), on_dark, font_size)
    return ax


def _count_confusions(view: ModelView, X: InputData, y: InputData) -> Array:
    """Return row counts by true and predicted class, in tree order and at most 200 by 200."""
    tree = view.tree
    size = min(view.tree.n_classes, _MOST_CELLS)
    cells = tree.first[tree.n_inner :] * size // tree.n_classes
    counts = np.zeros((size, size), int)
    for (true, predicted), count in _tally_predictions(view, X, y).pairs.items():
        if true < tree.n_classes:
            counts[cells[true], cells[predicted]] += count
    return counts


def _write_in_cell(
    ax: "Axes", cell: tuple[int, ...], text: str, on_dark: bool, size: float
) -> None:
    colour = "white" if on_dark else "black"
    ax.text(cell[1], cell[0], text, ha="center", va="center", color=colour, fontsize=size)


def _abbreviate_count(count: int) -> str:
    if count < 10_000:
        return str(count)
    if count < 999_500:
        return f"{count / 1e3:.0f}k"
    return f"{count / 1e6:.1f}M"


def reliability(model: Model, X: InputData, y: InputData, *, ax: "Axes | None" = None) -> "Axes":
    """Draw how often the prediction is right against its stated probability, and return the axes.

    The bars show standard errors.
    """
    bins = _tally_predictions(ModelView(get_predictor(model)), X, y).calibration()
    rows, stated, right = np.array([list(each.values()) for each in bins]).T
    ax = get_axes(ax, 4.6, 4.6)
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1, label="perfectly calibrated")
    error = np.sqrt(stated * (1 - stated) / rows)
    label = f"this model (error {rows @ np.abs(stated - right) / rows.sum():.1%})"
    ax.errorbar(stated, right, error, fmt="o-", capsize=2, label=label)
    ax.set(xlabel="probability of the prediction", ylabel="share that is right")
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    ax.legend(loc="best", frameon=False)
    return ax


def tuning_surface(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the first screening round's score over C and gamma, and return the axes.

    It shows the winning kernel and metric, with the winner outlined. The winner need not have the
    best score here: later rounds see more rows, and by default the choice goes by Brier score.
    """
    get_predictor(model)  # Raises unless the model is fitted.
    tuned: Any = getattr(model, "estimator_", model)
    if not len(getattr(tuned, "cv_results_", {}).get("round", ())):
        raise ValueError("A tuning surface needs a model that SDTClassifierCV has tuned.")
    results = tuned.cv_results_
    best = tuned.best_params_
    own = (results["param_kernel"] == best["kernel"]) & (results["param_metric"] == best["metric"])
    first = own.argmax()
    own &= results["round"] == results["round"][first]
    Cs, gammas, scores = _tabulate_scores(results, own, best)
    ax = get_axes(ax, max(4.8, 2.2 + 0.6 * Cs.size), 1.4 + 0.45 * gammas.size)
    image = ax.imshow(scores, cmap="Blues", origin="lower", aspect="auto")
    for cell in zip(*np.isfinite(scores).nonzero(), strict=True):
        on_dark = cast(float, image.norm(scores[cell])) > 0.55
        _write_in_cell(ax, cell, f"{scores[cell]:.3f}", on_dark, 8)
    xs = Cs.searchsorted(best["C"]) + np.array([-1, 1, 1, -1, -1]) / 2
    ys = gammas.searchsorted(best["gamma"] or 0) + np.array([-1, -1, 1, 1, -1]) / 2
    ax.plot(xs, ys, color="darkorange", linewidth=2.5, clip_on=False)
    ax.set_xticks(range(Cs.size), [f"{C:.4g}" for C in Cs])
    ax.set_yticks(range(gammas.size), [f"{gamma:.3g}" if gamma else "" for gamma in gammas])
    ax.set(xlabel="C", ylabel="gamma" if best["gamma"] else "")
    family = f"{best['kernel']} kernel, {best['metric']} metric"
    ax.set_title(f"{family}: score on {results['n_rows'][first]:,} rows", fontsize=10)
    return ax


def _tabulate_scores(results: Content, own: Array, best: Content) -> tuple[Array, Array, Array]:
    """Return the values of C and of gamma, and the scores, shape (n_gammas, n_Cs).

    `own` marks the rows of `results` to show. The winner's values are always among them. A pair
    that was not tried has the score NaN.
    """
    tried_Cs = results["param_C"][own]
    tried_gammas = np.nan_to_num(results["param_gamma"][own])
    Cs = np.union1d(tried_Cs, best["C"])
    gammas = np.union1d(tried_gammas, best["gamma"] or 0)
    scores = np.full((gammas.size, Cs.size), np.nan)
    cells = gammas.searchsorted(tried_gammas), Cs.searchsorted(tried_Cs)
    scores[cells] = results["mean_test_score"][own]
    return Cs, gammas, scores
