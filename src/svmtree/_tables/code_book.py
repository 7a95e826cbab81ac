"""An official list of codes, with their titles and parents."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from svmtree._utils.fields import Fields, require

MOST_LEVELS = 64  # Real lists have under ten. It bounds the memory of the classes' ancestors.


@dataclass(frozen=True)
class CodeBook:
    """All codes of every level, as text."""

    titles: dict[str, str]  # A code without a title has an empty one.
    parents: dict[str, str]  # Of the codes that have one.
    # What only training needs: each code's descriptions and further titles, and how it was read.
    notes: dict[str, list[str]] = field(default_factory=dict, compare=False)
    reading: str = field(default="", compare=False)

    @property
    def leaves(self) -> list[str]:
        inner = set(self.parents.values())
        return [code for code in self.titles if code not in inner]

    def ancestors(self, code: str) -> list[str]:
        """Return the codes above it, top first. Raise `ValueError` if they go round in a circle."""
        path = [code]
        while path[0] in self.parents:
            if len(path) > MOST_LEVELS:
                raise ValueError(f"the parents of {code!r} go round in a circle.")
            path.insert(0, self.parents[path[0]])
        return path[:-1]

    def list_paths(self, codes: Collection[str]) -> dict[str, list[str]] | None:
        """Return each code's ancestors, or None if the list is flat."""
        return {code: self.ancestors(code) for code in codes} if self.parents else None

    def describe(self, code: str) -> str:
        """Return the code, followed by its title if that says more."""
        title = self.titles.get(code, "")
        return code if title in ("", code) else f"{code} {title}"

    def serialize(self) -> dict[str, list[str]]:
        """The result is also a table that `codes=` takes."""
        return {
            "code": list(self.titles),
            "title": list(self.titles.values()),
            "parent": [self.parents.get(code, "") for code in self.titles],
        }

    @classmethod
    def deserialize(cls, fields: Fields) -> Self:
        codes, titles, parents = map(fields.strings, ("code", "title", "parent"))
        require(len(codes) == len(titles) == len(parents) == len(set(codes)), "codes")
        require(set(parents) <= {"", *codes}, "parents")
        links = {code: parent for code, parent in zip(codes, parents, strict=True) if parent}
        book = cls(dict(zip(codes, titles, strict=True)), links)
        try:
            book.list_paths(codes)
        except ValueError:
            require(False, "parents")
        return book
