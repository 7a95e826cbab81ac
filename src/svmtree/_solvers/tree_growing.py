"""The compiled loops that grow one regression tree on gradients.

Each leaf has a histogram of gradients and Hessians by column and bin. When a leaf splits, only the
smaller side's rows are counted, and the other side's histogram is the difference. Nor is a
sparse column's commonest bin counted, which is the leaf's total less the other bins.
"""

# mypy: disable-error-code="call-arg"
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from svmtree._utils.arrays import Array
from svmtree._utils.jit import compiled, helper

MOST_BINS = 256
NEVER = MOST_BINS - 1  # As a threshold, it sends no row to the right.
_LEAST_HESSIAN = 1e-3  # Of a leaf. Below it, a Newton step is mostly rounding.
_AHEAD = 16  # Rows. A leaf's rows are scattered, so each is fetched well before it is counted.
_CATEGORY_PRIOR = 10.0  # Added to a category's Hessian, so that rare ones rank in the middle.

# The columns of `Scratch.leaves`, and of `Scratch.sums`.
_NODE, _START, _STOP, _COLUMN, _THRESHOLD, _CATEGORIES = range(6)
_GRADIENT, _HESSIAN, _GAIN, _LEFT_GRADIENT, _LEFT_HESSIAN = range(5)


class Entries(NamedTuple):
    """The rows' bins. A column that mostly has one bin is sparse, and lists only its others."""

    dense: Array  # Shape (n_rows, n_dense).
    dense_places: Array  # Each column's place there, or -1 if it is sparse.
    places: Array  # Of the sparse columns' bins in a histogram, row after row.
    offsets: Array  # Where each row's places begin.
    starts: Array  # Where each column's bins begin in a histogram.
    commonest: Array  # Each column's bin.
    categorical: Array  # Marks the columns whose bins have no order.
    by_column: Array  # All bins, shape (n_columns, n_rows).


class Scratch(NamedTuple):
    """The memory in which one tree after another is grown."""

    gradients: Array  # Each row's gradient and Hessian, side by side.
    order: Array  # The rows, leaf by leaf.
    spare: Array
    histograms: Array  # For each leaf, the same pairs by column and bin.
    nodes: Array  # The tree, as in `Boosted`.
    values: Array
    leaves: Array  # Each leaf's node and rows, and its best split.
    sums: Array  # Each leaf's totals, and those of that split's left side.
    ranking: Array
    drawn: (
        Array  # For each dense column that the tree may use: its place, and where its bins begin.
    )


@intrinsic
def _add_pair(typing: Any, array: Any, at: Any, first: Any, second: Any) -> Any:
    """Add to `array[at]` and `array[at + 1]` in one instruction. LLVM would not pair them."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        pair = ir.VectorType(ir.DoubleType(), 2)
        place = builder.bitcast(builder.gep(data, [arguments[1]]), pair.as_pointer())
        added = ir.Constant(pair, ir.Undefined)
        for lane in range(2):
            added = builder.insert_element(added, arguments[2 + lane], ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(place, align=8), added), place, align=8)

    return types.void(array, types.int64, types.float64, types.float64), generate


@intrinsic
def _prefetch(typing: Any, array: Any, at: Any) -> Any:
    """Ask for the cache line of the flat array's entry `at`. No address can make that fail."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # To read data, and keep it.

    return types.void(array, types.uint64), generate


@compiled
def set_gradients(odds: Array, margins: Array, signs: Array, weights: Array, out: Array) -> None:
    """Write the logistic loss's derivatives. `odds` is exp(-|margin|), which NumPy does faster."""
    for row in range(margins.size):
        small = odds[row] / (1 + odds[row])
        wrong = small if signs[row] * margins[row] > 0 else 1 - small
        out[2 * row] = -signs[row] * wrong * weights[row]
        out[2 * row + 1] = small * (1 - small) * weights[row]


@compiled
def grow_tree(
    entries: Entries, columns: Array, limits: tuple, scratch: Scratch, margins: Array
) -> int:
    """Grow a tree on some `columns` in `scratch`, add it to `margins`, and return its size.

    `limits` has the rate, the l2 penalty and a leaf's least rows.
    """
    rate, l2, _ = limits
    leaves = scratch.leaves
    sums = scratch.sums
    for row in range(margins.size):
        scratch.order[row] = row
    leaves[0, _NODE] = 0
    leaves[0, _START] = 0
    leaves[0, _STOP] = margins.size
    sums[0, _GRADIENT] = 0.0
    sums[0, _HESSIAN] = 0.0
    for row in range(margins.size):
        sums[0, _GRADIENT] += scratch.gradients[2 * row]
        sums[0, _HESSIAN] += scratch.gradients[2 * row + 1]
    n_drawn = 0
    for column in columns:
        if entries.dense_places[column] >= 0:
            scratch.drawn[n_drawn, 0] = entries.dense_places[column]
            scratch.drawn[n_drawn, 1] = 2 * entries.starts[column]
            n_drawn += 1
    _count(entries, columns, n_drawn, scratch, 0)
    _find_split(entries, columns, limits, scratch, 0)
    n_leaves = 1
    while n_leaves < len(leaves):
        best = 0
        for leaf in range(1, n_leaves):
            if sums[leaf, _GAIN] > sums[best, _GAIN]:
                best = leaf
        if not sums[best, _GAIN] > 0:
            break
        _split_leaf(entries.by_column, scratch, best, n_leaves)
        if n_leaves + 1 < len(leaves):
            _count(entries, columns, n_drawn, scratch, n_leaves)
            larger = scratch.histograms[best]
            smaller = scratch.histograms[n_leaves]
            for column in columns:
                for at in _bin_range(entries, column):
                    larger[at] -= smaller[at]
            for leaf in (best, n_leaves):
                _find_split(entries, columns, limits, scratch, leaf)
        n_leaves += 1
    for leaf in range(n_leaves):
        node = leaves[leaf, _NODE]
        value = -rate * sums[leaf, _GRADIENT] / (max(sums[leaf, _HESSIAN], 0.0) + l2)
        _set_node(scratch, node, 0, NEVER, 0, node)
        scratch.values[node] = value
        for at in range(leaves[leaf, _START], leaves[leaf, _STOP]):
            margins[scratch.order[np.uint64(at)]] += value
    return 2 * n_leaves - 1


@compiled
def add_tree(bins: Array, nodes: Array, values: Array, margins: Array) -> None:
    """Add one tree's value to each row's margin."""
    for row in range(margins.size):
        node = np.uint32(0)
        while nodes[node, 3] != node:
            own = bins[row, nodes[node, 0]]
            node = np.uint32(nodes[node, 3] + _goes_right(own, nodes[node, 1], nodes[node, 2]))
        margins[row] += values[node]


@helper
def _goes_right(own: int, threshold: int, categories: int) -> np.uint32:
    in_set = np.uint32(categories) >> np.uint32(own & 31)
    return np.uint32(np.uint32(own > threshold) | (in_set & np.uint32(1)))


@helper
def _set_node(
    scratch: Scratch, node: int, column: int, threshold: int, categories: int, left: int
) -> None:
    scratch.nodes[node, 0] = column
    scratch.nodes[node, 1] = threshold
    scratch.nodes[node, 2] = categories
    scratch.nodes[node, 3] = left
    scratch.values[node] = 0.0


@helper
def _bin_range(entries: Entries, column: int) -> range:
    """Return a column's places in a histogram, unsigned to spare the test for negative ones."""
    return range(np.uint64(2 * entries.starts[column]), np.uint64(2 * entries.starts[column + 1]))


@helper
def _count(entries: Entries, columns: Array, n_drawn: int, scratch: Scratch, leaf: int) -> None:
    """Fill a leaf's histogram. Only the sums of `columns` mean anything afterwards."""
    histogram = scratch.histograms[leaf]
    places = entries.places
    dense = entries.dense
    drawn = scratch.drawn
    one = np.uint64(1)
    for column in columns:
        for at in _bin_range(entries, column):
            histogram[at] = 0.0
    stop = scratch.leaves[leaf, _STOP]
    for position in range(scratch.leaves[leaf, _START], stop):
        later = np.uint64(scratch.order[np.uint64(min(position + _AHEAD, stop - 1))])
        _prefetch(dense, later * np.uint64(dense.shape[1]))
        _prefetch(dense, (later + one) * np.uint64(dense.shape[1]))
        _prefetch(scratch.gradients, later + later)
        _prefetch(places, np.uint64(entries.offsets[later]))
        row = np.uint64(scratch.order[np.uint64(position)])
        gradient = scratch.gradients[row + row]
        hessian = scratch.gradients[row + row + one]
        for k in range(np.uint64(n_drawn)):
            own = np.int64(dense[row, drawn[k, 0]])
            _add_pair(histogram, np.int64(drawn[k, 1]) + 2 * own, gradient, hessian)
        for k in range(np.uint64(entries.offsets[row]), np.uint64(entries.offsets[row + one])):
            _add_pair(histogram, np.int64(places[k]), gradient, hessian)


@helper
def _fill_commonest(histogram: Array, start: int, size: int, commonest: int, sums: Array) -> None:
    gradient = sums[_GRADIENT]
    hessian = sums[_HESSIAN]
    histogram[2 * (start + commonest)] = 0.0
    histogram[2 * (start + commonest) + 1] = 0.0
    for at in range(np.uint64(start), np.uint64(start + size)):
        gradient -= histogram[at + at]
        hessian -= histogram[at + at + np.uint64(1)]
    histogram[2 * (start + commonest)] = gradient
    histogram[2 * (start + commonest) + 1] = hessian


@helper
def _find_split(
    entries: Entries, columns: Array, limits: tuple, scratch: Scratch, leaf: int
) -> None:
    """Note a leaf's best split. A side's rows are estimated from its share of the Hessian."""
    _, l2, least_rows = limits
    own = scratch.leaves[leaf]
    sums = scratch.sums[leaf]
    histogram = scratch.histograms[leaf]
    ranking = scratch.ranking
    total_gradient = sums[_GRADIENT]
    total_hessian = sums[_HESSIAN]
    n_rows = own[_STOP] - own[_START]
    least = max(_LEAST_HESSIAN, total_hessian * least_rows / max(n_rows, 1))
    unsplit = total_gradient**2 / (total_hessian + l2)
    best = unsplit
    for k in range(columns.size if n_rows >= 2 * least_rows else 0):
        column = columns[k]
        start = entries.starts[column]
        size = entries.starts[column + 1] - start
        is_category = entries.categorical[column]
        if entries.dense_places[column] < 0:
            _fill_commonest(histogram, start, size, entries.commonest[column], sums)
        if is_category:
            _rank_categories(histogram, start, size, ranking)
        gradient = 0.0
        hessian = 0.0
        best_place = -1
        for place in range(size - 1):
            at = np.uint64(2 * (start + (ranking[place] if is_category else place)))
            gradient += histogram[at]
            hessian += histogram[at + np.uint64(1)]
            left = hessian + l2
            right = total_hessian - hessian + l2
            # The score is compared without dividing, since few bins beat the best.
            product = gradient**2 * right + (total_gradient - gradient) ** 2 * left
            if product > best * left * right and least <= hessian <= total_hessian - least:
                best = product / (left * right)
                best_place = place
                sums[_LEFT_GRADIENT] = gradient
                sums[_LEFT_HESSIAN] = hessian
        if best_place >= 0:
            own[_COLUMN] = column
            own[_THRESHOLD] = NEVER if is_category else best_place
            own[_CATEGORIES] = 0
            for place in range(best_place + 1, size if is_category else 0):
                own[_CATEGORIES] |= 1 << ranking[place]
    sums[_GAIN] = best - unsplit


@helper
def _rank_categories(histogram: Array, start: int, size: int, ranking: Array) -> None:
    """Sort a column's bins by their Newton steps. The best split is then a cut of that order."""
    for new in range(size):
        step = _measure_step(histogram, start + new)
        at = new
        while at and _measure_step(histogram, start + ranking[at - 1]) > step:
            ranking[at] = ranking[at - 1]
            at -= 1
        ranking[at] = new


@helper
def _measure_step(histogram: Array, place: int) -> float:
    return histogram[2 * place] / (histogram[2 * place + 1] + _CATEGORY_PRIOR)


@helper
def _split_leaf(by_column: Array, scratch: Scratch, leaf: int, new: int) -> None:
    """Part a leaf's rows. The larger side keeps its place and histogram, and the other is `new`."""
    leaves = scratch.leaves
    sums = scratch.sums
    start = leaves[leaf, _START]
    stop = leaves[leaf, _STOP]
    threshold = leaves[leaf, _THRESHOLD]
    categories = leaves[leaf, _CATEGORIES]
    column = by_column[leaves[leaf, _COLUMN]]
    left_node = 2 * new - 1
    _set_node(scratch, leaves[leaf, _NODE], leaves[leaf, _COLUMN], threshold, categories, left_node)
    # Every row is written to both sides, and only one of them advances, so nothing branches.
    middle = np.uint64(start)
    n_right = np.uint64(0)
    for at in range(start, stop):
        row = scratch.order[np.uint64(at)]
        right = np.uint64(_goes_right(column[row], threshold, categories))
        scratch.order[middle] = row
        scratch.spare[n_right] = row
        middle += np.uint64(1) - right
        n_right += right
    for k in range(n_right):
        scratch.order[middle + k] = scratch.spare[k]
    cut = np.int64(middle)
    left, other = (leaf, new) if cut - start >= stop - cut else (new, leaf)
    right_gradient = sums[leaf, _GRADIENT] - sums[leaf, _LEFT_GRADIENT]
    right_hessian = sums[leaf, _HESSIAN] - sums[leaf, _LEFT_HESSIAN]
    sums[left, _GRADIENT] = sums[leaf, _LEFT_GRADIENT]
    sums[left, _HESSIAN] = sums[leaf, _LEFT_HESSIAN]
    sums[other, _GRADIENT] = right_gradient
    sums[other, _HESSIAN] = right_hessian
    leaves[left, _NODE] = left_node
    leaves[left, _START] = start
    leaves[left, _STOP] = cut
    leaves[other, _NODE] = left_node + 1
    leaves[other, _START] = cut
    leaves[other, _STOP] = stop
