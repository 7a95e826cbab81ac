"""Create axes to draw on, and draw users' text literally."""

import functools
import re
from typing import TYPE_CHECKING, TypedDict

from svmtree._utils.extras import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDE_COVERAGE = re.compile(
    r"Noto Sans( CJK SC| Arabic| Devanagari| Hebrew| Thai)?|Arial Unicode MS"
    r"|PingFang SC|Hiragino Sans"
    r"|Microsoft YaHei|Malgun Gothic|Nirmala UI|WenQuanYi (Zen|Micro) Hei"
)


class TextProperties(TypedDict):
    """Keyword arguments for Matplotlib's `Text`."""

    parse_math: bool
    usetex: bool
    fontfamily: list[str]
    fontsize: float


def get_axes(ax: "Axes | None", width: float, height: float) -> "Axes":
    """Return `ax`, or else the axes of a new figure of the given size in inches."""
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


@functools.cache
def _find_fallback_fonts() -> list[str]:
    """Return the names of the installed fonts that are known to cover scripts other than Latin."""
    fonts = import_extra("matplotlib.font_manager", "plot").fontManager.ttflist
    installed = {font.name for font in fonts}
    return sorted(filter(_WIDE_COVERAGE.fullmatch, installed))


def literal_text(size: float = 9) -> TextProperties:
    """Return text properties under which "$" starts no formula and other scripts find a font."""
    families = [
        *import_extra("matplotlib", "plot").rcParams["font.family"],
        *_find_fallback_fonts(),
    ]
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": size}
