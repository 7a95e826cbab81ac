"""A fitted `Model` as the content of a file, and back."""

from typing import Any

import numpy as np

from svmtree._inputs.embeddings import Called, Precomputed
from svmtree._inputs.frame import Frame
from svmtree._kernels.base import KINDS, Kernel
from svmtree._limits import MOST_FEATURES
from svmtree._modelfile.fields import Fields, csr_content, require
from svmtree._prediction.functions import Expansion, Functions
from svmtree._prediction.model import Model, NodeFacts
from svmtree._prediction.runoff import Rivals, Runoff
from svmtree._runtime.csr import Csr, Rows
from svmtree._tree import Tree


def described(model: Model) -> dict[str, Any]:
    if isinstance(model.embedding, Called):
        raise ValueError(
            "A model with a callable kernel cannot be saved, because the file holds no code. "
            "Use pickle, or kernel='precomputed'."
        )
    runoff = model.runoff
    return {
        "children": model.tree.children,
        "frame": {name: getattr(model.frame, name) for name in Frame.__dataclass_fields__},
        "functions": _described_functions(model.functions),
        "slopes": model.slopes,
        "runoff": runoff and {"pairs": runoff.rivals.pairs, "blend": runoff.blend},
        "temperature": model.temperature,
        "nodes": model.facts._asdict(),
        "precomputed_columns": model.embedding and model.embedding.support,
    }


def _described_functions(functions: Functions) -> dict[str, Any]:
    vectors = functions.vectors
    return {
        "bias": functions.bias,
        "linear": None if functions.linear is None else csr_content(functions.linear),
        "expansions": [
            kernel._asdict() | {"kind": KINDS[kernel.kind], "coefs": csr_content(coefs)}
            for kernel, coefs in functions.expansions
        ],
        "vectors": csr_content(vectors) if isinstance(vectors, Csr) else vectors,
    }


def restored(fields: Fields, n_classes: int, n_features: int) -> Model:
    tree, frame = _tree(fields, n_classes), _frame(fields.section("frame"))
    embedding = slopes = runoff = None
    if fields.has("precomputed_columns"):
        embedding = Precomputed(fields.indices("precomputed_columns", n_features, frame.width))
    require(embedding or frame.width == n_features, "width")
    if fields.has("slopes"):
        slopes = fields.array("slopes", np.float64, tree.n_inner)
        require(((slopes >= 0) & (slopes < 1e100)).all(), "slopes")
    count = tree.n_inner
    if fields.has("runoff"):
        runoff = _runoff(fields.section("runoff"), n_classes)
        count += n_classes if runoff.rivals.pairs is None else runoff.rivals.pairs.size
    functions = _functions(fields.section("functions"), count, frame)
    return Model(
        tree,
        frame,
        functions,
        slopes,
        runoff,
        fields.number("temperature", 0),
        _facts(fields.section("nodes"), tree),
        embedding,
    )


def _facts(fields: Fields, tree: Tree) -> NodeFacts:
    rows, supports = (fields.array(name, np.int64, tree.n_inner) for name in ("rows", "supports"))
    require(
        ((norms := fields.array("squared_norms", np.float64, tree.n_inner)) >= 0).all(), "norms"
    )
    return NodeFacts(rows, supports, norms)


def _tree(fields: Fields, n_classes: int) -> Tree:
    children = fields.array("children", np.int64, n_classes - 1, 2)
    each_once = np.array_equal(np.sort(children, None), np.arange(1, 2 * n_classes - 1))
    require(each_once and (children > np.arange(n_classes - 1)[:, None]).all(), "tree")
    return Tree(children)


def _frame(fields: Fields) -> Frame:
    width = fields.whole("width", 1, MOST_FEATURES)
    offset, scale = (fields.array(name, np.float64, None) for name in ("offset", "scale"))
    require({offset.size, scale.size} <= {1, width}, "frame")
    sparse, counts = fields.value("sparse", bool), fields.value("counts", bool)
    require(not sparse or offset.size == width or not offset.any(), "offset")
    rotation = (
        fields.array("rotation", np.float64, width, width) if fields.has("rotation") else None
    )
    return Frame(width, sparse, offset, scale, rotation, counts)


def _runoff(fields: Fields, n_classes: int) -> Runoff:
    pairs = fields.indices("pairs", n_classes**2, None) if fields.has("pairs") else None
    require(pairs is None or (np.diff(pairs) > 0).all(), "pairs")
    return Runoff(Rivals(n_classes, pairs), fields.array("blend", np.float64, 3))


def _functions(fields: Fields, count: int, frame: Frame) -> Functions:
    bias = fields.array("bias", np.float64, count)
    linear = fields.csr("linear", count, frame.width) if fields.has("linear") else None
    if not (parts := fields.sections("expansions")):
        require(linear is not None, "functions")
        return Functions(bias, frame.sparse, linear)
    vectors: Rows
    if frame.sparse:
        vectors = fields.csr("vectors", None, frame.width)
    else:
        vectors = fields.array("vectors", np.float32, None, frame.width)
    require(len(vectors), "vectors")
    expansions = tuple(Expansion(_kernel(p), p.csr("coefs", count, len(vectors))) for p in parts)
    return Functions(bias, frame.sparse, linear, expansions, vectors)


def _kernel(fields: Fields) -> Kernel:
    kind = KINDS.index(fields.choice("kind", KINDS))
    return Kernel(
        kind, fields.number("gamma", 0), fields.number("coef0"), fields.whole("degree", 0, 100)
    )
