"""Pictures of how a model does."""

from typing import Any

import numpy as np

from svmtree._plots.canvas import as_text, axes
from svmtree._runtime.arrays import Array
from svmtree._text import shortened, width
from svmtree._views.subject import Subject
from svmtree._views.tally import Tally

_MOST_NAMED, _MOST_COUNTED, _MOST_CELLS = 50, 26, 200


def _tally(subject: Subject, X: Any, y: Any) -> Tally:
    def best(scores: Array) -> Array:
        return np.column_stack([scores.argmax(1), subject.model.probabilities(scores).max(1)])

    X, tally = subject.matrix(X), Tally()
    predicted, confidence = subject.answers(X, best).T
    tally.add(subject.codes(y, X), predicted.astype(int), confidence)
    return tally


def confusion_matrix(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """The confusion matrix with classes in the tree's order, so that alike ones form blocks.

    Colour shows the share of a true class's rows. Past 200 classes, neighbours share a cell.
    """
    subject = Subject(model)
    tree, size = subject.tree, min(subject.tree.n_classes, _MOST_CELLS)
    cells, counts = tree.first[tree.n_inner :] * size // tree.n_classes, np.zeros((size, size), int)
    for (true, predicted), count in _tally(subject, X, y).pairs.items():
        if true < tree.n_classes:
            counts[cells[true], cells[predicted]] += count
    names = [shortened(subject.labels[c], 28) for c in tree.order] if size <= _MOST_NAMED else []
    side = (max(3, size * (0.26 if size <= _MOST_COUNTED else 0.15)) if names else 6) + 0.065 * max(
        map(width, names), default=0
    )
    ax, shares = (
        axes(ax, side + 1.8, side + 0.7),
        counts / np.maximum(1, counts.sum(1, keepdims=True)),
    )
    extent = (-0.5, tree.n_classes - 0.5, tree.n_classes - 0.5, -0.5)
    shown = np.ma.masked_equal(100 * shares, 0)
    image = ax.imshow(
        shown,
        cmap="Blues",
        norm="log",
        vmin=0.1,
        vmax=100,
        extent=extent,
        interpolation="nearest",
        aspect="auto",
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="% of the true class's rows", format="%g")
    where = "" if names else ", by place in the tree"
    ax.set(xlabel="predicted" + where, ylabel="true" + where)
    if names:
        ax.set_xticks(range(size), names, rotation=90 * (max(map(width, names)) > 2), **as_text(8))
        ax.set_yticks(range(size), names, **as_text(8))
    for row, column in zip(*counts.nonzero(), strict=True) if size <= _MOST_COUNTED else ():
        colour, text = (
            "white" if shares[row, column] > 0.08 else "black",
            _brief(counts[row, column]),
        )
        ax.text(
            column,
            row,
            text,
            ha="center",
            va="center",
            color=colour,
            fontsize=9 if size < 8 else 6.5,
        )
    return ax


def _brief(count: int) -> str:
    return (
        str(count)
        if count < 10_000
        else f"{count / 1e3:.0f}k"
        if count < 999_500
        else f"{count / 1e6:.1f}M"
    )


def reliability(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """How often the prediction is right, against its stated probability, with standard errors."""
    bins = _tally(Subject(model), X, y).calibration()
    rows, stated, right = np.array([list(each.values()) for each in bins]).T
    ax = axes(ax, 4.6, 4.6)
    ax.plot([0, 1], [0, 1], "--", color="grey", linewidth=1, label="perfectly calibrated")
    error = np.sqrt(stated * (1 - stated) / rows)
    label = f"this model (error {rows @ np.abs(stated - right) / rows.sum():.1%})"
    ax.errorbar(stated, right, error, fmt="o-", capsize=2, label=label)
    ax.set(
        xlabel="probability of the prediction",
        ylabel="share that is right",
        xlim=(-0.03, 1.03),
        ylim=(-0.03, 1.03),
    )
    ax.legend(loc="best", frameon=False)
    return ax


def tuning_surface(model: Any, *, ax: Any = None) -> Any:
    """The first screening's score over C and gamma for the winning kernel and metric.

    The winner is framed. It need not have the best score here: later rounds see more rows, and
    by default the choice goes by Brier score.
    """
    tuned = getattr(Subject(model).estimator, "estimator_", model)
    if not len(getattr(tuned, "cv_results_", {}).get("round", ())):
        raise ValueError("A tuning surface needs a model that SDTClassifierCV has tuned.")
    results, best = tuned.cv_results_, tuned.best_params_
    own = (
        (results["round"] == 0)
        & (results["param_kernel"] == best["kernel"])
        & (results["param_metric"] == best["metric"])
    )
    Cs, columns = np.unique(np.append(results["param_C"][own], best["C"]), return_inverse=True)
    gammas, rows = np.unique(
        np.nan_to_num(np.append(results["param_gamma"][own], best["gamma"] or 0)),
        return_inverse=True,
    )
    scores = np.full((gammas.size, Cs.size), np.nan)
    scores[rows[:-1], columns[:-1]] = results["mean_test_score"][own]
    ax = axes(ax, max(4.8, 2.2 + 0.6 * Cs.size), 1.4 + 0.45 * gammas.size)
    image = ax.imshow(scores, cmap="Blues", origin="lower", aspect="auto")
    for row, column in zip(*np.isfinite(scores).nonzero(), strict=True):
        colour = "white" if image.norm(scores[row, column]) > 0.55 else "black"
        ax.text(
            column,
            row,
            f"{scores[row, column]:.3f}",
            ha="center",
            va="center",
            color=colour,
            fontsize=8,
        )
    xs, ys = (
        columns[-1] + np.array([-1, 1, 1, -1, -1]) / 2,
        rows[-1] + np.array([-1, -1, 1, 1, -1]) / 2,
    )
    ax.plot(xs, ys, color="darkorange", linewidth=2.5, clip_on=False)
    ax.set_xticks(range(Cs.size), [f"{C:.4g}" for C in Cs])
    ax.set_yticks(range(gammas.size), [f"{gamma:.3g}" if gamma else "" for gamma in gammas])
    title = (
        f"{best['kernel']} kernel, {best['metric']} metric: score on {results['n_rows'][0]:,} rows"
    )
    ax.set(xlabel="C", ylabel="gamma" if best["gamma"] else "")
    ax.set_title(title, fontsize=10)
    return ax
