"""Sizes past which a file is refused, before anything large is allocated for it."""

MOST_FEATURES = 1 << 25  # The highest index in sparse data.
MOST_COLUMNS = 1_000_000  # Named ones.
MOST_CLASSES = 100_000  # Each adds a node to every tree, and a score to every row.
LONGEST_LINE = 64 << 20  # 64 MiB. A line is held whole before it is parsed.
MOST_UNPACKED = 16 << 30  # Bytes.
# Real tables and models pack by less than this; only files made to exhaust memory do better.
MOST_PACKING = 400
PACKING_FREE_UP_TO = 64 << 20  # Bytes. So little does no harm, however well it packs.


def unpacking_fault(packed: int, unpacked: int) -> str | None:
    """Return why a file with these sizes in bytes must not be unpacked, or None if it may be."""
    if unpacked > MOST_UNPACKED:
        return f"it unpacks to more than the limit of {MOST_UNPACKED >> 30} GiB"
    if unpacked > max(PACKING_FREE_UP_TO, MOST_PACKING * packed):
        return f"it unpacks to more than the limit of {MOST_PACKING} times its size"
    return None
