"""A view of a fitted classifier, with what explanations and plots need from it."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral

import numpy as np

from svmtree._model.ensemble import Answer, top_class
from svmtree._model.functions import DecisionFunctions, Expansion
from svmtree._predict.routine import apply_stages
from svmtree._serving.predictor import Predictor
from svmtree._tables.cells import cell_text
from svmtree._tables.labels import match_labels
from svmtree._utils.arrays import Array, InputData, Label, Matrix
from svmtree._utils.csr import Rows
from svmtree._utils.dask.collections import materialize, materialize_all
from svmtree._utils.text import format_list


class ModelView:
    """A predictor's inner parts. `pipeline`, `model` and `tree` are those of its leading member."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.ensemble = predictor.ensemble
        self.pipeline, self.model, _ = self.ensemble.leader
        self.tree = self.model.tree
        self.labels = predictor.classes_.tolist()

    def describe(self, label: Label) -> str:
        """Return a label as a reader wants it: with its title, if the model has a code list."""
        book = self.predictor.code_book
        return book.describe(str(label)) if book else str(label)

    @cached_property
    def feature_names(self) -> list[str]:
        """The name of each column of an encoded matrix."""
        return self.predictor.encoder.feature_names()

    @cached_property
    def pipeline_names(self) -> list[str]:
        """The name of each column that the leading tree sees."""
        return self.pipeline.output_names(self.feature_names)

    def encode(self, X: InputData) -> Matrix:
        """Return a user's rows as a matrix of numbers, shape (n_samples, n_features)."""
        return self.predictor.encoder.transform(materialize(X))

    def encode_with_classes(self, X: InputData, y: InputData) -> tuple[Matrix, Array]:
        """Return the encoded matrix and each row's class index; without `y`, the predicted one."""
        X, y = materialize_all(X, y)
        X = self.encode(X)
        if y is None:
            return X, self.predict_in_batches(X, top_class)
        return X, match_labels(y, self.predictor.classes_, X.shape[0])

    def predict_in_batches(self, X: Matrix, answer: Answer) -> Array:
        """Return `answer` applied to the class scores of encoded rows, joined over all batches."""
        return self.ensemble.predict_in_batches(X, answer, self.predictor.n_jobs)

    def find_class(self, label: Label) -> int:
        """Return a label's number, or raise `ValueError` if the model lacks it."""
        texts = list(map(cell_text, self.labels))
        if cell_text(label) not in texts:
            known = format_list(list(map(repr, self.labels)))
            raise ValueError(f"The model has no label {label!r}. Its labels are {known}.")
        return texts.index(cell_text(label))

    def check_node(self, node: object) -> int:
        """Return `node` as an int, or raise `ValueError` if it is not an inner node's number."""
        if not isinstance(node, Integral) or not 0 <= int(node) < self.tree.n_inner:
            raise ValueError(
                f"There is no node {node!r}; inner nodes go from 0 to {self.tree.n_inner - 1}."
            )
        return int(node)

    def class_signs(self, node: int) -> Array:
        """Return +1 for each class on the node's left, -1 on its right, and 0 for any other.

        The shape is (n_classes + 1,): the last entry stands for labels that the model lacks.
        """
        signs = np.zeros(self.tree.n_classes + 1)
        for child, side in zip(self.tree.children[node], (1, -1), strict=True):
            signs[self.tree.classes(child)] = side
        return signs

    def extract_function(self, node: int) -> DecisionFunctions:
        """Return the node's decision function alone, with only the terms that it uses."""
        functions = self.model.functions
        own = slice(node, node + 1)
        if functions.forest:
            forest = functions.forest.select(node)
            return replace(functions, bias=functions.bias[own], forest=forest)
        parts = (Expansion(kernel, coefs[own]) for kernel, coefs in functions.expansions)
        expansions = tuple(part for part in parts if part.coefs.values.size)
        linear = None if expansions or functions.linear is None else functions.linear[own]
        if linear is None and not expansions:  # A constant.
            kernel, coefs = functions.expansions[0]
            expansions = (Expansion(kernel, coefs[own]),)
        return replace(functions, bias=functions.bias[own], linear=linear, expansions=expansions)

    def transform(self, X: Matrix) -> Rows:
        """Return encoded rows after the pipeline, as the decision functions take them."""
        if self.ensemble.limits:
            X = apply_stages(self.ensemble.lay_out_limits, X)
        return self.ensemble.leader.transform(X)
