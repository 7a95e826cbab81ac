import argparse
from pathlib import Path

from svmtree._cli import console, flags

ABOUT = "write one HTML page on a model and how it does on labelled rows"
EXAMPLES = ["birds.model test.csv -o report.html"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="the page to write")
    flags.add_model_and_data(parser)


def run(arguments: argparse.Namespace) -> None:
    from svmtree._report import page
    from svmtree._workflows.evaluating import evaluated

    with console.output(arguments.output, [arguments.data, arguments.model], text=True) as file:
        application = flags.application(arguments)
        found = evaluated(application, keep_rows=True)
        title = f"{Path(arguments.model).name} on {Path(arguments.data).name}"
        with console.progress_bar(arguments, "nodes", application.model.classes_.size - 1) as bar:
            file.write(page(title, application.model, found, bar.update))
