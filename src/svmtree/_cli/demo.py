"""The `svmtree demo` command."""

import argparse

ABOUT = "learn handwritten digits, beside scikit-learn's SVC"
EXAMPLES = [""]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> None:
    from svmtree._cli.demo_tour import run_demo

    for paragraph in run_demo():
        print(paragraph, end="\n\n", flush=True)
