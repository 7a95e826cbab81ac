import argparse

from svmtree._cli import console, flags

ABOUT = "write a model on numeric features as ONNX"
EXAMPLES = ["birds.model -o birds.onnx"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model(parser)
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the file to write")
    parser.add_argument(
        "--dtype",
        choices=["float32", "float64"],
        default="float32",
        help="of the input (default: float32)",
    )


def run(arguments: argparse.Namespace) -> None:
    from svmtree import _modelfile, _onnx

    with console.output(arguments.output, [arguments.model], text=False) as file:
        file.write(_onnx.serialised(_modelfile.load(arguments.model), arguments.dtype))
