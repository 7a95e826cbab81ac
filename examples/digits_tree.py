"""Draw the README's picture: the order in which digits are told apart, and where errors remain."""

import sys

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from svmtree import SDTClassifier, plot

X, y = load_digits(return_X_y=True)
half = len(y) // 2
model = SDTClassifier(C=10).fit(X[:half], y[:half])

figure, (left, right) = plt.subplots(
    1, 2, figsize=(8.5, 3.6), width_ratios=[2, 3], layout="constrained"
)
plot.tree(model, ax=left)
plot.confusion_matrix(model, X[half:], y[half:], ax=right)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "digits.png", dpi=110)
