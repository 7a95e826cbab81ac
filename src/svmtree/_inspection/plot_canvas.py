"""Axes to draw on, and users' text drawn as text."""

import functools
import re
from typing import Any

from svmtree._utils.extras import import_extra

_WIDE_COVERAGE = re.compile(
    r"Noto Sans( CJK SC| Arabic| Devanagari| Hebrew| Thai)?|Arial Unicode MS"
    r"|PingFang SC|Hiragino Sans"
    r"|Microsoft YaHei|Malgun Gothic|Nirmala UI|WenQuanYi (Zen|Micro) Hei"
)


def get_axes(ax: Any, width: float, height: float) -> Any:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(
        figsize=(width, height), layout="constrained"
    )[1]


@functools.cache
def _fallback_fonts() -> list[str]:
    installed = {
        font.name for font in import_extra("matplotlib.font_manager", "plot").fontManager.ttflist
    }
    return sorted(filter(_WIDE_COVERAGE.fullmatch, installed))


def literal_text(size: float = 9) -> dict[str, Any]:
    """Text properties under which dollar signs start no formula and other scripts find a font."""
    families = [*import_extra("matplotlib", "plot").rcParams["font.family"], *_fallback_fonts()]
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": size}
