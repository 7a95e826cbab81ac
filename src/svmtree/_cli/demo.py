import argparse

ABOUT = "learn handwritten digits, beside scikit-learn's SVC"
EXAMPLES = [""]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> None:
    from svmtree._workflows.demo import demonstration

    for paragraph in demonstration():
        print(paragraph, end="\n\n", flush=True)
