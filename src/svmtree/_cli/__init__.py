"""The command line. Commands import what they need when they run, so that --help is instant."""

import argparse
import contextlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from svmtree import __version__
from svmtree._cli import (
    audit,
    calibrate,
    cluster,
    compare,
    demo,
    evaluate,
    explain,
    export,
    predict,
    report,
    show,
    suggest,
    train,
)
from svmtree._cli.console import say
from svmtree._utils.extras import MissingExtra

_COMMANDS = (
    demo,
    train,
    predict,
    evaluate,
    calibrate,
    audit,
    show,
    explain,
    report,
    export,
    compare,
    suggest,
    cluster,
)
_EXAMPLES = """\
examples:
  svmtree demo
  svmtree train birds.csv --target species -o birds.model
  svmtree predict birds.model new.csv -o predictions.csv
  svmtree train --help

Results go to standard output and messages to standard error. The exit code is 0 for success,
1 for a fault in the data or files, 2 for a fault in the command, and 130 after Ctrl-C."""


def parser() -> argparse.ArgumentParser:
    plain = argparse.RawDescriptionHelpFormatter
    about = "Classify rows into many classes with a tree of SVMs."
    top = argparse.ArgumentParser(
        "svmtree", description=about, epilog=_EXAMPLES, formatter_class=plain
    )
    top.add_argument("--version", action="version", version=f"svmtree {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        name, about = command.__name__.rpartition(".")[2], command.ABOUT
        examples = "examples:" + "".join(
            f"\n  svmtree {name} {each}".rstrip() for each in command.EXAMPLES
        )
        # An abbreviated flag would stop working once a later release adds a similar one.
        own = commands.add_parser(
            name,
            help=about,
            description=about,
            epilog=examples,
            formatter_class=plain,
            allow_abbrev=False,
        )
        command.add_arguments(own)
        own.set_defaults(run=command.run)
    return top


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(parser().parse_args((sys.argv[1:] if argv is None else argv) or ["--help"]))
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
    return "there is not enough memory for this." if isinstance(error, MemoryError) else str(error)
