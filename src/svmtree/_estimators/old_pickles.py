"""Open the pickles of format 1's release, which name modules and classes that have since moved.

Pickle imports an estimator's class before it reads the estimator's state, so registering the old
names as this module is imported is early enough.
"""

import sys
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

from svmtree._model.constants import PredictionConstants
from svmtree._model.ensemble import Ensemble, Member
from svmtree._model.functions import DecisionFunctions, Expansion
from svmtree._model.migration import FORMAT_1_CONSTANTS, migrate_table
from svmtree._model.predictor import Predictor
from svmtree._model.runoff import Rerankers, Runoff
from svmtree._model.tree import Tree
from svmtree._model.tree_model import NodeStatistics, TreeModel
from svmtree._preprocessing.given_kernels import CallableKernel, KernelFunction, PrecomputedKernel
from svmtree._preprocessing.matrix_encoder import MatrixEncoder
from svmtree._preprocessing.pipeline import FeaturePipeline
from svmtree._preprocessing.scaler import Scaler
from svmtree._preprocessing.schema import IndexRange
from svmtree._preprocessing.table_encoder import TableEncoder
from svmtree._preprocessing.tfidf import TfIdf
from svmtree._utils.archive import Content
from svmtree._utils.arrays import Array, Matrix
from svmtree._utils.csr import unpickle_csr
from svmtree._utils.fields import Fields


class _Attributes(SimpleNamespace):
    """Stands in for a dataclass, and takes whatever attributes the pickle has for it."""


class _Precomputed(NamedTuple):
    support: Array


class _Called(NamedTuple):
    kernel: KernelFunction
    vectors: Matrix


def _alias_module(name: str, **members: object) -> None:
    """Make `svmtree.<name>` importable, with the given members."""
    module = sys.modules.setdefault(f"svmtree.{name}", ModuleType(f"svmtree.{name}"))
    vars(module).update(members)


_alias_module("_tree", Tree=Tree)
_alias_module("_runtime.csr", _restored=unpickle_csr)
_alias_module("_inputs.frame", Frame=_Attributes)
_alias_module("_inputs.embeddings", Precomputed=_Precomputed, Called=_Called)
_alias_module("_prediction.model", Model=_Attributes, NodeFacts=NodeStatistics)
_alias_module("_prediction.functions", Functions=DecisionFunctions, Expansion=Expansion)
_alias_module("_prediction.runoff", Runoff=Runoff, Rivals=Rerankers)
_alias_module("_columns.column", Column=_Attributes)
_alias_module("_columns.layout", Layout=_Attributes, Indexed=IndexRange)
_alias_module("_columns.scaling", Scaling=_Attributes)


def migrate_tree_state(state: Content) -> Content:
    """Return a tree estimator's attributes, with a `predictor_` in place of the old ones."""
    if "_model" not in state:
        return state
    old = {name: state.pop(name, None) for name in ("_model", "_layout", "_scaling")}
    if old["_layout"]:
        encoder = _migrate_encoder(old["_layout"], old["_scaling"])
        return state | {"predictor_": replace(state["estimator_"].predictor_, encoder=encoder)}
    names, width = state.get("feature_names_in_"), state["n_features_in_"]
    matrix = MatrixEncoder(width, None if names is None else names.tolist())
    ensemble = Ensemble((_migrate_member(old["_model"]),), width)
    return state | {"predictor_": Predictor(state["classes_"], matrix, ensemble, state["n_jobs"])}


def migrate_frame(frame: _Attributes) -> FeaturePipeline:
    if frame.counts:
        return FeaturePipeline(Scaler(frame.width, True), (TfIdf(frame.scale, "log1p"),))
    return FeaturePipeline(
        Scaler(frame.width, frame.sparse, frame.offset, frame.scale, frame.rotation)
    )


def _migrate_member(old: _Attributes) -> Member:
    pipeline = migrate_frame(old.frame)
    if old.embedding:
        kind = CallableKernel if isinstance(old.embedding, _Called) else PrecomputedKernel
        pipeline = replace(pipeline, steps=(kind(*old.embedding),))
    parts = (old.tree, old.functions, old.slopes, old.runoff, old.temperature, old.facts)
    return Member(pipeline, TreeModel(*parts, PredictionConstants(**FORMAT_1_CONSTANTS)))


def _migrate_encoder(layout: _Attributes, scaling: _Attributes) -> TableEncoder:
    """These classes' attributes were the keys of format 1."""
    table = vars(layout) | vars(scaling)
    table["columns"] = list(map(vars, layout.columns))
    table["indexed"] = layout.indexed and layout.indexed._asdict()
    table["count_scales"] = [{"scale": scale} for scale in scaling.count_scales]
    return TableEncoder.deserialize(Fields(migrate_table(Fields(table))))
