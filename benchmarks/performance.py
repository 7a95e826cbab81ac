"""Measure svmtree beside its peers, and write the tables and charts."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import contenders
import measures
import suites
from recording import Results, figure, geometric_mean, publish, save_chart, table
from suites import DENSE, MANY_CLASSES, TEXT

PAGE = "performance.md"
SETS = (*DENSE, *TEXT, MANY_CLASSES)
CLASS_COUNTS, ROWS_PER_CLASS = (10, 30, 100, 300, 1000, 3000), 10
ROW_COUNTS, FIXED_CLASSES = (5000, 10_000, 20_000, 50_000), 50


def ratio(found, step, peer=None, ours="svmtree"):
    """How many times better we are than a peer; by default, than the best one."""
    peers = [peer] if peer else [label for label in found if label not in measures.RULES]
    return min(found[label][step] for label in peers) / found[ours][step]


def speed_tables(results):
    speeds = {name: results.get(f"speed {name}", measures.speed, name) for name in SETS}
    rows = []
    for name, found in speeds.items():
        for label in ("svmtree", *contenders.peers(name)):
            measure = measures.in_new_process, measures.fit_memory, name, label
            memory = results.get(f"memory {name} {label}", *measure)["added"]
            each = found[label]
            costs = (
                each["fit"],
                1e3 * each["predict"],
                1e3 * each["one"],
                memory and memory / 1e6,
                each["size"] / 1e6,
            )
            rows.append(
                [name * (label == "svmtree"), label, f"{each['accuracy']:.2f}", *map(figure, costs)]
            )
    header = [
        "set",
        "model",
        "accuracy %",
        "fit s",
        "batch ms",
        "one row ms",
        "memory MB",
        "size MB",
    ]
    publish(PAGE, "sets", table(header, rows, 2))
    publish(PAGE, "ratios", ratio_table(speeds))
    publish(PAGE, "rules", rules_table(speeds))
    speed_chart(speeds)


def small_tables(results):
    names, rows, ratios = [*suites.TABLES, "digits", "iris"], [], []
    for name in names:
        found = results.get(f"small {name}", measures.small_table, name)
        ours, *peers = found["fit"].values()
        ratios.append(min(peers) / ours)
        times = (figure(1e3 * each) for each in (ours, min(peers)))
        rows.append([name, *(f"{size:,}" for size in found["shape"]), *times, f"{ratios[-1]:.1f}x"])
    rows.append(["mean, without iris", *[""] * 4, f"{geometric_mean(ratios[:-1]):.1f}x"])
    publish(
        PAGE,
        "small",
        table(["set", "rows", "features", "svmtree ms", "best peer ms", "ratio"], rows),
    )


def ratio_table(speeds):
    rows = []
    for suite, names in (("dense", DENSE), ("text", TEXT), (MANY_CLASSES, [MANY_CLASSES])):
        peers = list(contenders.peers(names[0]))
        for peer in peers + [None] * (len(peers) > 1):
            steps = ("fit", "predict", "one", "size")
            means = [geometric_mean(ratio(speeds[n], step, peer) for n in names) for step in steps]
            least = min(ratio(speeds[name], "fit", peer) for name in names)
            rows.append(
                [
                    suite,
                    peer or "the best peer",
                    *(f"{figure(v)}x" for v in (means[0], least, *means[1:])),
                ]
            )
    return table(["suite", "against", "fit", "fit, worst set", "batch", "one row", "size"], rows, 2)


def rules_table(speeds):
    rows = []
    for label, rule in measures.RULES.items():
        row = [f"`{rule}`"]
        for names, peer in ((DENSE, "SVC"), (TEXT, "LinearSVC"), ([MANY_CLASSES], "SVC")):
            row.append(f"{np.mean([speeds[name][label]['accuracy'] for name in names]):.2f}")
            for step in ("fit", "predict"):
                row.append(
                    figure(geometric_mean(ratio(speeds[n], step, peer, label) for n in names)) + "x"
                )
        rows.append(row)
    header = [
        f"{suite} {what}"
        for suite in ("dense", "text", "omniglot")
        for what in ("%", "fit", "batch")
    ]
    return table(["rule", *header], rows)


def speed_chart(speeds):
    chart, axes = plt.subplots(1, 2, figsize=(9, 4.2), sharey=True, layout="constrained")
    styles = {
        "svmtree": "o",
        "SVC": "s",
        "LinearSVC": "D",
        "intelex": "^",
        "liblinear-multicore": "v",
    }
    for ax, step, title in zip(
        axes, ("fit", "predict"), ("Fit", "Predict the test rows"), strict=True
    ):
        for label, marker in styles.items():
            places = [k for k, name in enumerate(SETS) if label in speeds[name]]
            if places:  # A peer may not be installed.
                ax.plot([speeds[SETS[k]][label][step] for k in places], places, marker, label=label)
        ax.set(xscale="log", xlabel="seconds (less is better)", title=title)
        ax.grid(alpha=0.3)
    axes[0].set_yticks(range(len(SETS)), SETS)
    axes[0].invert_yaxis()
    chart.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save_chart(chart, "speed.png")


def probability_table(results):
    rows, all_found = [], []
    for name in (*DENSE, *TEXT):
        all_found.append(found := results.get(f"calibration {name}", measures.calibration, name))
        peers = [
            results.get(f"{m} {name}", measures.peer_log_loss, name, m)
            for m in ("sigmoid", "temperature")
        ]
        losses = map(figure, [found["log loss"], *peers])
        rows.append(
            [
                name,
                *losses,
                f"{found['ece']:.3f}",
                f"{found['held']:.1f}",
                figure(found["group size"]),
            ]
        )
    rows.append(["mean", "", "", "", f"{np.mean([each['ece'] for each in all_found]):.3f}", "", ""])
    header = [
        "set",
        "log loss",
        "peer, sigmoid",
        "peer, temperature",
        "calibration error",
        "90% groups right, %",
        "group size",
    ]
    publish(PAGE, "probabilities", table(header, rows))


def linear_tables(results):
    names = ("letter", "pendigits", "satimage")
    found = {name: results.get(f"linear {name}", measures.linear_accuracy, name) for name in names}
    rows = [[name, *(f"{value:.2f}" for value in pair)] for name, pair in found.items()]
    publish(PAGE, "linear", table(["set", "svmtree %", "SVC %"], rows))
    splits, rows = ("margin", "cccp", "centroid", "random"), []
    for shape in ((4, 2), (8, 2), (12, 3), (24, 5)):
        runs = [results.get(f"planted {shape} {s}", measures.planted, *shape, s) for s in splits]
        rows.append([*shape, *(f"{each.count(100)} ({np.mean(each):.1f}%)" for each in runs)])
    publish(PAGE, "planted", table(["classes", "features", *(f"`{s}`" for s in splits)], rows, 0))


def growth_chart(results):
    chart, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    series = [
        (
            CLASS_COUNTS,
            [(N, N * ROWS_PER_CLASS) for N in CLASS_COUNTS],
            f"classes, of {ROWS_PER_CLASS} rows each",
        ),
        (ROW_COUNTS, [(FIXED_CLASSES, n) for n in ROW_COUNTS], f"rows, in {FIXED_CLASSES} classes"),
    ]
    for ax, (counts, shapes, title) in zip(axes, series, strict=True):
        found = [results.get(f"growth {shape}", measures.growth, *shape) for shape in shapes]
        for label in found[0]:
            ax.loglog(counts, [each[label] for each in found], "o-", label=label)
        ideal = np.array([n * np.log(N) for N, n in shapes])
        ax.loglog(counts, ideal * found[1]["linear nodes"] / ideal[1], "k:", label="n log N")
        ax.set(xlabel=title, ylabel="fit, seconds")
        ax.set_xticks(counts, [f"{count:,}" for count in counts])
        ax.set_xticks([], minor=True)
    axes[0].legend()
    save_chart(chart, "growth.png")


def start_up_table(results):
    found = results.get("start-up", measures.start_up)
    steps = {
        "help": "`svmtree --help`",
        "first": "the first fit ever",
        "later": "the first fit of a later process",
    }
    publish(
        PAGE,
        "start-up",
        table(["step", "seconds"], [[text, figure(found[key])] for key, text in steps.items()]),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--resume", action="store_true", help="keep what earlier runs measured")
    kept = Results("performance", fresh=not parser.parse_args().resume)
    for part in (
        speed_tables,
        small_tables,
        probability_table,
        linear_tables,
        growth_chart,
        start_up_table,
    ):
        part(kept)
