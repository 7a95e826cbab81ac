import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from samples import blobs
from svmtree import SDTClassifier, SDTClassifierCV, plot
from svmtree.datasets import make_toy

plt.switch_backend("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def model_and_data(n_classes):
    X, y = blobs(n_classes, 6, 2, spread=0.2)
    labels = np.array([rf"_$\broken{{$ Ελληνικά {'long ' * (k % 20)}{k}" for k in range(n_classes)])
    return SDTClassifier(C=10).fit(X, labels[y]), X, labels[y]


@pytest.mark.parametrize("n_classes", [3, 26, 300])
@pytest.mark.parametrize(
    "draw",
    [lambda m, *_: plot.tree(m), plot.confusion_matrix, plot.decision_regions, plot.reliability],
)
def test_awkward_labels_neither_overlap_nor_leave_the_figure(draw, n_classes):
    ax = draw(*model_and_data(n_classes))
    ax.figure.canvas.draw()
    assert all(
        ax.figure.bbox.padded(1).contains(*corner) for corner in ax.get_tightbbox().corners()
    )
    for texts in (ax.get_xticklabels(), ax.get_yticklabels(), ax.texts):
        boxes = [text.get_window_extent().padded(-1) for text in texts]
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_the_tree_and_the_matrix_follow_the_leaf_order():
    X, y = blobs(4, 30, spread=2.5)
    model, order = SDTClassifier(hierarchy=[[2, 0], [3, 1]]).fit(X, y), [2, 0, 3, 1]
    _, (left, right) = plt.subplots(1, 2)
    assert plot.tree(model, ax=left) is left
    assert [int(text.get_text()) for text in left.get_yticklabels()] == order
    shown = plot.confusion_matrix(model, X, y, ax=right).images[0].get_array().filled(0)
    np.testing.assert_allclose(
        shown, 100 * confusion_matrix(y, model.predict(X), labels=order, normalize="true")
    )


def test_each_cut_bears_its_number_on_its_own_line():
    X, y = make_toy(random_state=0)
    model = SDTClassifier(kernel="linear", C=1000, decision="greedy").fit(X, y)
    numbers = plot.decision_regions(model, X, y).texts
    assert [text.get_text() for text in numbers] == ["0", "1", "2"]
    assert (
        np.abs(model.decision_function([text.get_position() for text in numbers]).max(1)).max()
        < 0.01
    )
    with pytest.raises(ValueError, match="two features, not 4"):
        plot.decision_regions(SDTClassifier().fit(*blobs()), blobs()[0])


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_surface_holds_the_screening_scores(kernel):
    model = SDTClassifierCV(kernels=kernel, metrics="standard").fit(*blobs(3, 20, spread=2.0))
    shown, results = plot.tuning_surface(model).images[0].get_array(), model.cv_results_
    np.testing.assert_array_equal(
        shown.compressed(), results["mean_test_score"][results["round"] == 0]
    )
    with pytest.raises(ValueError, match="SDTClassifierCV"):
        plot.tuning_surface(SDTClassifier().fit(*blobs()))
