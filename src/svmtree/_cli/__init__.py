"""The command line. Only the chosen command is imported, so that --help is instant."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Container, Iterator, Sequence

from svmtree import __version__
from svmtree._cli.console import say
from svmtree._utils.extras import MissingExtra

# Each is a module here, with `EXAMPLES`, `add_arguments` and `run`.
COMMANDS = {
    "demo": "learn handwritten digits, beside scikit-learn's SVC",
    "train": "tune and fit a model on labelled rows",
    "predict": "write a prediction for every row",
    "review": "write a sheet of the rows that need a person, and a random audit",
    "recode": "bring a coded file into the codes of a revised list",
    "evaluate": "judge a model on labelled rows, or watch rows without labels for drift",
    "calibrate": "make a model's promises exact, on labelled rows that it was not trained on",
    "audit": "list the rows whose label is probably wrong, the worst first",
    "show": "print a model's tree, the columns that it needs and its validated accuracy",
    "explain": "say which columns matter, where errors happen, or how a row was judged",
    "report": "write one HTML page on a model and how it does on labelled rows",
    "export": "write a model as ONNX",
    "compare": "cross-validate the tree beside six other multiclass SVMs",
    "suggest": "pick the rows most worth labelling next, ready to fill in and train on",
    "cluster": "divide rows without labels into a tree of clusters",
}
_EXAMPLES = """\
examples:
  svmtree demo
  svmtree train birds.csv --target species -o birds.model
  svmtree predict birds.model new.csv -o predictions.csv
  svmtree train --help

Results go to standard output and messages to standard error. The exit code is 0 for success,
1 for a fault in the data or files, 2 for a fault in the command, and 130 after Ctrl-C."""


def parser(chosen: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Return a parser that lists all commands, and knows the flags of the `chosen` ones."""
    plain = argparse.RawDescriptionHelpFormatter
    about = "Classify tables and short texts with a tree of two-class models."
    top = argparse.ArgumentParser(
        "svmtree", description=about, epilog=_EXAMPLES, formatter_class=plain
    )
    top.add_argument("--version", action="version", version=f"svmtree {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, about in COMMANDS.items():
        # An abbreviated flag would stop working once a later release adds a similar one.
        own = commands.add_parser(
            name, help=about, description=about, formatter_class=plain, allow_abbrev=False
        )
        if name in chosen:
            command = importlib.import_module(f"{__name__}.{name}")
            examples = (f"  svmtree {name} {each}".rstrip() for each in command.EXAMPLES)
            own.epilog = "\n".join(["examples:", *examples])
            command.add_arguments(own)
            own.set_defaults(run=command.run)
    return top


@contextlib.contextmanager
def _quick_imports() -> Iterator[None]:
    """Keep the garbage collector off what is imported, now and at exit.

    Its passes over Numba's many objects would take a third of a one-row prediction.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
        with _quick_imports():
            top = parser(words[:1])
        _run(top.parse_args(words))
    except BrokenPipeError:
        with contextlib.suppress(OSError):  # Otherwise Python complains again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        say("interrupted")
        return 130
    except (OSError, ValueError, MissingExtra, MemoryError) as error:
        say(f"error: {_cause(error)}")
        return 1
    return 0


def _run(arguments: argparse.Namespace) -> None:
    with warnings.catch_warnings(), _unwinding_on_signals():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        arguments.run(arguments)
    sys.stdout.flush()


@contextlib.contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Make `kill` and a closed terminal unwind like Ctrl-C, so that no draft file stays behind."""
    with contextlib.ExitStack() as stack:
        for number in filter(None, (signal.SIGTERM, getattr(signal, "SIGHUP", None))):
            usual = signal.getsignal(number) == signal.SIG_DFL
            if usual and threading.current_thread() is threading.main_thread():
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "there is not enough memory for this."
    return str(error)
