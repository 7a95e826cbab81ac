"""Generated data on which the order of the classes matters."""

import numpy as np
from sklearn.utils import check_random_state

from svmtree._utils.arrays import Array

__all__ = ["make_planted", "make_toy"]

# The left, right, bottom and top edge of each class.
_TOY_BOXES = np.array(
    [[0.0, 1.0, 0.0, 6.0], [1.4, 9.0, 0.0, 1.0], [1.4, 2.4, 1.4, 4.0], [2.8, 4.0, 1.4, 8.0]]
)


def make_toy(
    n_per_class: int = 100, *, random_state: int | np.random.RandomState | None = None
) -> tuple[Array, Array]:
    """Generate four classes in the plane that straight cuts separate only in the right order.

    Class 0 has to be cut off first, then class 1, and last class 2 from class 3. No line parts
    class 2 from all the others, or any two classes from the other two. It follows the idea of the
    paper's toy example, whose points are not published.

    Returns `X` of shape (4 * n_per_class, 2), and `y`.
    """
    y = np.arange(4).repeat(n_per_class)
    boxes = _TOY_BOXES[y]
    return check_random_state(random_state).uniform(boxes[:, ::2], boxes[:, 1::2]), y


def make_planted(
    n_classes: int = 8,
    n_features: int = 2,
    *,
    n_per_class: int = 150,
    gap: float = 0.03,
    axis_aligned: bool = False,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Array, Array]:
    """Generate classes that some tree of linear cuts separates perfectly.

    `n_classes * n_per_class` points are drawn uniformly from the cube [-1, 1]^n_features. The
    largest class is then cut in two, again and again, by a random hyperplane at a random quantile
    between 0.25 and 0.75, and its points within `gap` of the cut are dropped. Classes therefore
    differ in size, and hold somewhat fewer than `n_per_class` points on average. With
    `axis_aligned`, every cut is across a single feature.

    Returns `X` of shape (n_samples, n_features), and `y` of shape (n_samples,).
    """
    if min(n_classes, n_features, n_per_class) < 1 or gap < 0:
        raise ValueError("The counts must be at least 1, and gap must not be negative.")
    rng = check_random_state(random_state)
    X = rng.uniform(-1, 1, (n_classes * n_per_class, n_features))
    y = np.zeros(len(X), np.int64)
    for new in range(1, n_classes):
        rows = np.flatnonzero(y == np.bincount(y[y >= 0]).argmax())
        distances = _draw_cut(X[rows], gap, axis_aligned, rng)
        y[rows[distances > 0]] = new
        y[rows[np.abs(distances) < gap]] = -1
    return X[y >= 0], y[y >= 0]


def _draw_cut(points: Array, gap: float, axis_aligned: bool, rng: np.random.RandomState) -> Array:
    """Return signed distances from a random hyperplane that leaves points on both sides."""
    for _ in range(100):
        normal = rng.normal(size=points.shape[1])
        if axis_aligned:
            normal *= np.abs(normal) == np.abs(normal).max()
        along = points @ normal / np.linalg.norm(normal)
        distances = along - np.quantile(along, rng.uniform(0.25, 0.75))
        if distances.min() < -gap and distances.max() > gap:
            return distances
    raise ValueError(f"The classes have become too small for a gap of {gap}. Lower it.")
