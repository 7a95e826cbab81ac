"""Find the parents that codes imply: 11 is above 111, 31-33 above 321, and 1100 above 1110."""

import re

from svmtree._io.codes.sheet import is_code

_RANGE = re.compile(r"(\d\d)-(\d\d)")
_WIDEST_RANGE = 5  # A wider one is rather a code with a hyphen.
_COUNTED = 0.8  # Of the whole numbers up to the largest. Such codes only number the classes.


def imply_parents(codes: list[str]) -> dict[str, str]:
    """Return the parent of each code that has one. `codes` are in the list's own order."""
    if not all(map(is_code, codes)) or _only_count(codes):
        return {}
    keys = {code: re.sub(r"\W|_", "", code) for code in codes}
    stems = {key: code for code, key in _without_padding(keys).items()}
    for code in codes:
        stems |= dict.fromkeys(_expand_range(code, stems), code)
    parents = {}
    for code, key in keys.items():
        above = (stems.get(key[:length], code) for length in range(len(key) - 1, 0, -1))
        parent = next((each for each in above if each != code), None)
        if parent and not _expand_range(code, stems):
            parents[code] = parent
    return parents | _follow_sections(codes, parents)


def _only_count(codes: list[str]) -> bool:
    numbers = [re.fullmatch(r"[A-Za-z]*([1-9]\d*|0)", code) for code in codes]
    values = [int(found[1]) for found in numbers if found]
    return len(values) == len(codes) and len(set(values)) > _COUNTED * max(values)


def _without_padding(keys: dict[str, str]) -> dict[str, str]:
    """Return the keys less their last zeros, if those only fill the upper levels' codes up."""
    stems = {code: key.rstrip("0") or "0" for code, key in keys.items()}
    tops = {stems[code] for code, key in keys.items() if key.endswith("00")}
    under_tops = (any(key[:k] in tops for k in range(1, len(key))) for key in keys.values())
    padded = len(set(map(len, keys.values()))) == 1 and all(under_tops)
    return stems if padded else keys


def _expand_range(code: str, stems: dict[str, str]) -> list[str]:
    """Return the prefixes that a code such as 31-33 stands for, unless they are codes too."""
    found = _RANGE.fullmatch(code)
    if not found or not 0 < int(found[2]) - int(found[1]) < _WIDEST_RANGE:
        return []
    if stems.get(found[1], code) != code:
        return []
    return [f"{number:02}" for number in range(int(found[1]), int(found[2]) + 1)]


def _follow_sections(codes: list[str], parents: dict[str, str]) -> dict[str, str]:
    """Put each top code of digits under the letter that was listed before it."""
    found = {}
    section = None
    for code in codes:
        if len(code) == 1 and code.isalpha():
            section = code
        elif section and code not in parents and code[0].isdigit():
            found[code] = section
    return found
