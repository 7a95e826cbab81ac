"""Bring the content of an older model file into the current format.

A migration only moves values about. They are checked afterwards, like those of any other file.
Formats 3 and 4 only added entries, and their readers do without them.
"""

import math

import numpy as np

from svmtree._utils.archive import VERSION, Content
from svmtree._utils.fields import Fields, require

# Format 1 left these to the code.
FORMAT_1_CONSTANTS: Content = {
    "beam_width": math.log(1e4),
    "list_length": 8,
    "sharpness": 4.0,
    "score_per_margin": 6.0,
    "largest_stand_in": 1.5,
    "tail": 8.0,
    "least_log_odds": -200.0,
    "least_lead": 1e-9,
    "most_branches": 0,
    "size_cost": 1.0,
}


def migrate(content: Content) -> Fields:
    """Return a file's top level, with its "predictor" and "estimator" in the current format."""
    fields = Fields(content)
    if fields.whole("version", 1, VERSION) == 1:
        return Fields(_from_format_1(fields))
    return fields


def _from_format_1(outer: Fields) -> Content:
    """Format 1 held an estimator, and for a table a second one inside it, with the model."""
    is_table = outer.value("kind", str) == "TableClassifier"
    inner = outer.section("estimator") if is_table else outer
    estimator = inner.unchecked(
        "kind", "parameters", "support", "optimality_gap", "labels", "tuning"
    )
    if is_table:
        estimator = outer.unchecked("kind", "parameters") | {"inner": estimator}
        encoder = migrate_table(outer.section("table"))
    else:
        width, names = inner.unchecked("n_features", "feature_names").values()
        encoder = {"kind": "matrix", "width": width, "names": names}
    predictor = inner.unchecked("classes") | inner.section("parameters").unchecked("n_jobs")
    predictor |= {
        "encoder": encoder,
        "temperature": 1.0,
        "members": [_migrate_member(inner.section("model"))],
    }
    return outer.unchecked("written_by") | {"predictor": predictor, "estimator": estimator}


def _migrate_member(model: Fields) -> Content:
    frame = model.section("frame")
    steps = []
    scaler = frame.unchecked("sparse", "offset", "scale", "rotation")
    if model.has("precomputed_columns"):
        columns = model.value("precomputed_columns", np.ndarray)
        steps.append({"kind": "precomputed_kernel", "columns": columns})
    if frame.value("counts", bool):
        weights = scaler["scale"]
        scaler["scale"] = np.ones(1)
        steps.append({"kind": "tfidf", "weights": weights, "formula": "log1p", "normalize": True})
    kept = model.unchecked("children", "functions", "slopes", "runoff", "temperature", "nodes")
    return {
        "pipeline": {"steps": steps, "scaler": scaler},
        "model": kept | {"constants": FORMAT_1_CONSTANTS},
        "weight": 1.0,
    }


def migrate_table(table: Fields) -> Content:
    """Return the entry of a `TableEncoder`, given the "table" of format 1."""
    roles = [column.value("role", str) for column in table.sections("columns")]
    counted = [role for role in roles if role in ("category", "text")]
    scales = [entry.value("scale", np.ndarray) for entry in table.sections("count_scales")]
    require(len(counted) == len(scales), "scaling")
    schema = table.unchecked("named", "target", "indexed", "sparse", "decimal")
    # Only durations in nanoseconds were read as numbers, and they kept that unit.
    columns = [
        each | {"symbols": False, "per_second": 1e9} for each in table.value("columns", list)
    ]
    scaler = table.unchecked("sparse", "scale") | {"offset": table.value("centre", np.ndarray)}
    return table.unchecked("fill", "flagged", "flag_scale", "kept") | {
        "kind": "table",
        "schema": schema | {"columns": columns, "numbered": False},
        "scaler": scaler,
        "count_weights": [
            {"weights": weights, "formula": "1+log", "normalize": role == "text"}
            for role, weights in zip(counted, scales, strict=True)
        ],
    }
