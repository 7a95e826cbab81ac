"""A `TreeModel` as the content of a model file, and back. The keys are part of the format."""

import numpy as np

from svmtree._features.scaler import Scaler
from svmtree._kernels.base import KINDS, Kernel
from svmtree._model.constants import PredictionConstants
from svmtree._model.forest import Forest
from svmtree._model.functions import DecisionFunctions, Expansion
from svmtree._model.runoff import Rerankers, Runoff
from svmtree._model.tree import Tree
from svmtree._model.tree_model import NodeStatistics, TreeModel
from svmtree._utils.archive import Content
from svmtree._utils.csr import Csr, Rows
from svmtree._utils.fields import Fields, csr_content, require


def serialize_model(model: TreeModel) -> Content:
    runoff = model.runoff
    statistics = model.statistics
    constants = model.constants
    runoff_content = None
    if runoff is not None:
        runoff_content = {"pairs": runoff.rerankers.pairs, "blend": runoff.blend}
    return {
        "children": model.tree.children,
        "functions": serialize_functions(model.functions),
        "slopes": model.slopes,
        "runoff": runoff_content,
        "temperature": model.temperature,
        "nodes": {
            "rows": statistics.rows,
            "supports": statistics.supports,
            "squared_norms": statistics.squared_norms,
        },
        "constants": {
            "beam_width": constants.beam_width,
            "list_length": constants.list_length,
            "sharpness": constants.sharpness,
            "score_per_margin": constants.score_per_margin,
            "largest_stand_in": constants.largest_stand_in,
            "tail": constants.tail,
            "least_log_odds": constants.least_log_odds,
            "least_lead": constants.least_lead,
            "most_branches": constants.most_branches,
            "size_cost": constants.size_cost,
            "logistic": constants.logistic,
        },
    }


def serialize_functions(functions: DecisionFunctions) -> Content:
    vectors = functions.vectors
    return {
        "bias": functions.bias,
        "forest": functions.forest and functions.forest.serialize(),
        "linear": None if functions.linear is None else csr_content(functions.linear),
        "expansions": [
            {
                "kind": KINDS[kernel.kind],
                "gamma": kernel.gamma,
                "coef0": kernel.coef0,
                "degree": kernel.degree,
                "coefs": csr_content(coefs),
            }
            for kernel, coefs in functions.expansions
        ],
        "vectors": csr_content(vectors) if isinstance(vectors, Csr) else vectors,
    }


def deserialize_model(fields: Fields, n_classes: int, scaler: Scaler) -> TreeModel:
    """Return the checked model for the rows that `scaler` gives."""
    tree = _read_tree(fields, n_classes)
    slopes = None
    runoff = None
    if fields.has("slopes"):
        slopes = fields.array("slopes", np.float64, tree.n_inner)
        require(((slopes >= 0) & (slopes < 1e100)).all(), "slopes")
    count = tree.n_inner
    if fields.has("runoff"):
        runoff = _read_runoff(fields.section("runoff"), n_classes)
        count += n_classes if runoff.rerankers.pairs is None else runoff.rerankers.pairs.size
    return TreeModel(
        tree,
        deserialize_functions(fields.section("functions"), count, scaler),
        slopes,
        runoff,
        fields.number("temperature", 0),
        _read_statistics(fields.section("nodes"), tree),
        _read_constants(fields.section("constants")),
    )


def _read_constants(fields: Fields) -> PredictionConstants:
    return PredictionConstants(
        beam_width=fields.number("beam_width", 0),
        list_length=fields.whole("list_length", 2, 64),
        sharpness=fields.number("sharpness", 1e-3, 7),  # More would overflow its exponential.
        score_per_margin=fields.number("score_per_margin", 1e-3),
        largest_stand_in=fields.number("largest_stand_in", 0),
        tail=fields.number("tail", 1e-3),
        least_log_odds=fields.number("least_log_odds", -600, -1),
        least_lead=fields.number("least_lead", 1e-15, 1),
        most_branches=fields.whole("most_branches", 0, 1024),
        size_cost=fields.number("size_cost", 0, 100),
        logistic=fields.has("logistic") and fields.value("logistic", bool),
    )


def _read_statistics(fields: Fields, tree: Tree) -> NodeStatistics:
    rows = fields.array("rows", np.int64, tree.n_inner)
    supports = fields.array("supports", np.int64, tree.n_inner)
    norms = fields.array("squared_norms", np.float64, tree.n_inner)
    require((norms >= 0).all(), "norms")
    return NodeStatistics(rows, supports, norms)


def _read_tree(fields: Fields, n_classes: int) -> Tree:
    children = fields.array("children", np.int64, n_classes - 1, 2)
    each_once = np.array_equal(np.sort(children, None), np.arange(1, 2 * n_classes - 1))
    require(each_once and (children > np.arange(n_classes - 1)[:, None]).all(), "tree")
    return Tree(children)


def _read_runoff(fields: Fields, n_classes: int) -> Runoff:
    pairs = fields.indices("pairs", n_classes**2, None) if fields.has("pairs") else None
    require(pairs is None or (np.diff(pairs) > 0).all(), "pairs")
    return Runoff(Rerankers(n_classes, pairs), fields.array("blend", np.float64, 3))


def deserialize_functions(fields: Fields, count: int, scaler: Scaler) -> DecisionFunctions:
    bias = fields.array("bias", np.float64, count)
    forest = fields.optional("forest", Forest.deserialize, count, scaler.width)
    if forest:
        require(not scaler.sparse, "forest")
        return DecisionFunctions(bias, False, forest=forest)
    linear = fields.csr("linear", count, scaler.width) if fields.has("linear") else None
    parts = fields.sections("expansions")
    if not parts:
        require(linear is not None, "functions")
        return DecisionFunctions(bias, scaler.sparse, linear)
    vectors: Rows
    if scaler.sparse:
        vectors = fields.csr("vectors", None, scaler.width)
    else:
        vectors = fields.array("vectors", np.float32, None, scaler.width)
    require(len(vectors), "vectors")
    expansions = tuple(
        Expansion(_read_kernel(p), p.csr("coefs", count, len(vectors))) for p in parts
    )
    return DecisionFunctions(bias, scaler.sparse, linear, expansions, vectors)


def _read_kernel(fields: Fields) -> Kernel:
    kind = KINDS.index(fields.choice("kind", KINDS))
    return Kernel(
        kind, fields.number("gamma", 0), fields.number("coef0"), fields.whole("degree", 0, 100)
    )
