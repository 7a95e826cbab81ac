"""Find the parents that codes imply: 11 is above 111, 31-33 above 321, and 1100 above 1110."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection
from statistics import median_low

from svmtree._io.codes.sheet import MOSTLY, is_code

_RANGE = re.compile(r"([A-Z]?\d+) ?[-\u2013] ?([A-Z]?\d+)")
_RESIDUAL = re.compile(r"99\d+")  # "Not stated" and its like stand outside the hierarchy.
_WITH_CHILDREN = 2 / 3  # Of the top codes, in a list that is laid out by prefixes.
_COUNTED = 0.7  # Of the codes. If so many are 1, 2, 3 and on past 10, they only number the classes.


def imply_parents(codes: list[str]) -> dict[str, str]:
    """Return the parent of each code that has one. `codes` are in the list's own order."""
    codes = list(filter(is_code, codes))
    ranges = find_ranges(codes)
    plain = [code for code in codes if code not in ranges]
    parents = _follow_prefixes(plain)
    if not _is_laid_out_by(parents, [code for code in plain if not code.isalpha()], bool(ranges)):
        # A separator says that 12.1 is a part of 12, whatever the other codes do.
        parents = {c: p for c, p in parents.items() if re.match(rf"{re.escape(p)}\W", c)}
    for code in codes:
        low, high = ranges.get(code, (code, code))
        around = [
            name
            for name, (first, last) in ranges.items()
            if code not in parents and name != code and _lies_within(low, high, first, last)
        ]
        if around:  # The narrowest starts last and ends first.
            start = max(ranges[name][0] for name in around)
            parents[code] = min(
                (n for n in around if ranges[n][0] == start), key=ranges.__getitem__
            )
    return parents | _follow_sections(codes, parents)


def find_ranges(codes: list[str]) -> dict[str, tuple[str, str]]:
    """Return the two ends of each code that stands for a range of others, as A00-B99 does."""
    places = {code: place for place, code in enumerate(codes)}
    found = ((code, _RANGE.fullmatch(code)) for code in codes)
    pairs = {
        code: (m[1], m[2]) for code, m in found if m and len(m[1]) == len(m[2]) and m[1] < m[2]
    }
    others = [code for code in codes if not _RANGE.fullmatch(code)]
    ranges = {}
    for code, (low, high) in pairs.items():
        # Under 11, the code 11-13 is merely one with a hyphen.
        follows_own_start = places.get(low, len(codes)) < places[code]
        holds_any = not follows_own_start and any(_lies_within(c, c, low, high) for c in others)
        if high[0].isalpha() or holds_any:
            ranges[code] = (low, high)
    return ranges


def _lies_within(low: str, high: str, first: str, last: str) -> bool:
    return len(low) >= len(first) and first <= low[: len(first)] and high[: len(last)] <= last


def _follow_prefixes(codes: list[str]) -> dict[str, str]:
    keys = _make_keys(codes)
    stems = {key: code for code, key in _without_padding(keys).items()}
    parents = {}
    for code, key in keys.items():
        above = (stems.get(key[:length], code) for length in range(len(key) - 1, 0, -1))
        parent = next((each for each in above if each != code), None)
        if parent:
            parents[code] = parent
    return parents


def _make_keys(codes: list[str]) -> dict[str, str]:
    """Return each code as a text that starts with its parent's, but for any padding."""
    bodies = {code: code[:-2] for code in codes if re.fullmatch(r"\d{6,}-\d", code)}
    if len(set(bodies.values())) == len(codes):  # The last digit only checks the others.
        return bodies
    parts = {code: re.split(r"[\W_]", code) for code in codes}
    siblings = defaultdict(set)
    for own in parts.values():
        for depth, part in enumerate(own):
            siblings[tuple(own[:depth])].add(part)
    counted = {stem for stem, own in siblings.items() if _are_counted(own, len(own))}
    # A count is closed off, so that 1.1 is no prefix of 1.10.
    return {
        code: "".join(f"({p})" if tuple(own[:k]) in counted else p for k, p in enumerate(own))
        for code, own in parts.items()
    }


def _are_counted(numbers: Collection[str], total: int) -> bool:
    counted = next(count for count in itertools.count() if str(count + 1) not in numbers)
    return counted >= max(10, _COUNTED * total)


def _is_laid_out_by(parents: dict[str, str], codes: list[str], has_ranges: bool) -> bool:
    """Whether the list as a whole follows these prefixes, as 1 to 12 with 98 and 99 does not."""
    numbers = {re.sub(r"^[A-Za-z]+", "", code) for code in codes}
    if _are_counted(numbers, len(codes)):
        return False
    inner = set(parents.values())
    tops = [code for code in codes if code not in parents and not _RESIDUAL.fullmatch(code)]
    if has_ranges or sum(code in inner for code in tops) >= _WITH_CHILDREN * len(tops):
        return True
    # In an outline, children follow their parent directly, and a shorter code may follow them.
    steps = list(itertools.pairwise(codes))
    opened = {before for before, code in steps if parents.get(code) == before}
    returns = any(before in parents and len(code) < len(before) for before, code in steps)
    return returns and len(opened) >= MOSTLY * len(inner)


def _without_padding(keys: dict[str, str]) -> dict[str, str]:
    """Return the keys less their last zeros, if those only fill the upper levels' codes up."""
    stems = {code: key.rstrip("0") or "0" for code, key in keys.items()}
    tops = {stems[code] for code, key in keys.items() if key.endswith("00")}
    regular = [key for key in keys.values() if not _RESIDUAL.fullmatch(key)]
    widths = [next((k for k in range(1, len(key)) if key[:k] in tops), 0) for key in regular]
    if len(set(map(len, regular))) != 1 or not all(widths):
        return keys
    # Beside 03 and 09, the zero of 30 is a digit.
    roots = {key[:width] for key, width in zip(regular, widths, strict=True)}
    least = median_low(map(len, roots))
    return {code: keys[code][: max(least, len(stem))] for code, stem in stems.items()}


def _follow_sections(codes: list[str], parents: dict[str, str]) -> dict[str, str]:
    """Put each top code of digits under the letter that was listed before it."""
    found = {}
    section = None
    for code in codes:
        if (len(code) == 1 and code.isalpha()) or (section and re.fullmatch("[IVX]+", code)):
            section = code
        elif section and code not in parents and code[0].isdigit():
            found[code] = section
    return found
