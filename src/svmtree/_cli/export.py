"""The `svmtree export` command: write a model as ONNX."""

import argparse

from svmtree._cli import console, flags
from svmtree._onnx.export import serialize_onnx
from svmtree._serving.predictor import Predictor

EXAMPLES = ["birds.model -o birds.onnx"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the file to write")
    parser.add_argument(
        "--dtype",
        choices=["float32", "float64"],
        default="float32",
        help="of the input X, for a model on numbers alone (default: float32)",
    )


def run(arguments: argparse.Namespace) -> None:
    with console.open_product(arguments.output, [arguments.model], ".onnx") as file:
        predictor = Predictor.load(arguments.model)
        file.write(serialize_onnx(predictor, arguments.dtype))
    console.say(f"note: the graph holds {predictor.ensemble.describe_stored_rows()}.")
