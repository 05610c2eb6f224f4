"""The command line that the quality benchmarks share."""

import argparse
import warnings

BUNDLED = "iris", "wine", "breast_cancer", "digits"


def parser_for(description, parts, tables=BUNDLED):
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=description, formatter_class=formatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--tables", nargs="+", default=tables, help="default: %(default)s")
    return parser


def run(parser, parts):
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        parts[part](options)
