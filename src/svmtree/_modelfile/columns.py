"""A table's layout and scaling as the content of a file, and back."""

from dataclasses import fields as dataclass_fields
from typing import Any

import numpy as np

from svmtree._columns.column import ROLES, Column
from svmtree._columns.dates import ORDERS
from svmtree._columns.layout import Indexed, Layout
from svmtree._columns.scaling import Scaling
from svmtree._limits import MOST_FEATURES
from svmtree._modelfile.fields import Fields, require


def described(layout: Layout, scaling: Scaling) -> dict[str, Any]:
    indexed = layout.indexed and layout.indexed._asdict()
    return (
        _plain(layout)
        | _plain(scaling)
        | {"columns": list(map(_plain, layout.columns)), "indexed": indexed}
        | {"count_scales": [{"scale": scale} for scale in scaling.count_scales]}
    )


def _plain(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in dataclass_fields(record)}


def restored(fields: Fields, n_features: int) -> tuple[Layout, Scaling]:
    layout = _layout(fields)
    fill, centre, scale = (
        fields.array(name, np.float64, None) for name in ("fill", "centre", "scale")
    )
    require(
        {fill.size, centre.size, scale.size} <= {1, 1 if layout.sparse else layout.n_numbers},
        "scaling",
    )
    counted, sections = layout.having("category", "text"), fields.sections("count_scales")
    require(len(counted) == len(sections), "scaling")
    scales = [
        s.array("scale", np.float64, len(c.levels)) for s, c in zip(sections, counted, strict=True)
    ]
    flagged = fields.indices("flagged", 0 if layout.sparse else layout.n_numbers, None)
    width = layout.indexed.width if layout.indexed else 0
    kept = fields.indices("kept", width, None) if fields.has("kept") else None
    scaling = Scaling(fill, centre, scale, flagged, fields.number("flag_scale"), scales, kept)
    require(scaling.n_features(layout) == n_features, "number of features")
    return layout, scaling


def _layout(fields: Fields) -> Layout:
    columns, indexed = list(map(_column, fields.sections("columns"))), None
    require(len({column.name for column in columns}) == len(columns), "column names")
    if fields.has("indexed"):
        section = fields.section("indexed")
        indexed = Indexed(section.whole("base", 0, 1), section.whole("width", 1, MOST_FEATURES))
    named, sparse = fields.value("named", bool), fields.value("sparse", bool)
    decimal = fields.choice("decimal", (".", ",")) if fields.has("decimal") else None
    layout = Layout(columns, named, fields.value("target", str | None), indexed, sparse, decimal)
    require(not indexed or (sparse and not layout.used), "columns")
    return layout


def _column(fields: Fields) -> Column:
    name, remark = (fields.value(key, str) for key in ("name", "remark"))
    role, levels = fields.choice("role", ROLES), fields.strings("levels")
    require(levels or role not in ("category", "text"), "levels")
    order = fields.choice("order", ORDERS) if fields.has("order") else None
    pairs, gaps = (fields.value(key, bool) for key in ("pairs", "gaps"))
    return Column(name, role, remark, levels, pairs, order, gaps)
