"""The command's options, and the library's messages in their terms."""

import argparse
import re
from pathlib import Path

from jaxdr import __version__

READER_OPTIONS = "sheet", "encoding", "separator", "decimal", "day_first", "missing", "header"
_SPELT_OUT = {
    "header=False": "--no-header",
    "day_first=True": "--day-first",
    "day_first=False": "--no-day-first",
    "frame has": "The table has",
    "n_clusters=": "clusters=",
    "n_clusters": "--clusters",
}
_KEYWORD = re.compile(
    r"\b(sheet|encoding|separator|decimal|missing|header|outcome|text|drop|clusters|numbers)=(?=([^\s.,])?)"
)
_OF_THE_LIBRARY = re.compile(r"\w=|\b(n_neighbors|max_iter|min_\w+|max_bytes)\b|\w\(")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jaxdr",
        description="Find the clusters in a table, say what each is, and draw a map of the rows.",
        epilog="It writes NAME.html, NAME.png, NAME.clusters.csv and the model NAME.npz.",
    )
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        type=Path,
        help="a CSV, xlsx, Parquet or .npy file; by default an example",
    )
    add("--outcome", metavar="COLUMN", help="report it for each cluster, without clustering by it")
    add("--text", metavar="COLUMN", help="cluster the documents in this column")
    add("--drop", metavar="COLUMN", nargs="+", action="extend", default=[], help="leave these out")
    add("--clusters", metavar="N", type=int, help="how many; by default it is found")
    add(
        "--numbers",
        choices=["auto", "quantile", "standard", "centered"],
        default="auto",
        help="how numbers are scaled; pass centered if all share one unit",
    )
    add("--seed", type=int, default=0, help="another gives another map")
    add("--output", metavar="NAME", help="where to write; by default map, or with --model, new-map")
    add(
        "--model",
        metavar="FILE",
        type=Path,
        help="assign the rows to its clusters, and report drift",
    )
    add("--refit", action="store_true", help="refresh that model, and say what changed")
    add("--version", action="version", version=__version__)
    add = parser.add_argument_group("reading the file").add_argument
    add("--sheet", help="the name of a workbook's sheet")
    add("--encoding", help="such as cp1252; by default it is found")
    add("--separator", help="by default it is found")
    add("--decimal", metavar="MARK", help="pass , if 1,234 is a little over one, or . if 1.234 is")
    add(
        "--day-first",
        action=argparse.BooleanOptionalAction,
        help="whether 01/02/2024 is in February",
    )
    add(
        "--missing",
        metavar="MARK",
        nargs="+",
        action="extend",
        default=[],
        help="further marks of a gap, such as -999",
    )
    add("--header", metavar="ROW", type=int, default=True, help="the row of the names, from 0")
    add("--no-header", dest="header", action="store_false", help="the first line is a row")
    return parser


def in_own_terms(message: object) -> str:
    """One line, with the library's keywords as options."""
    text = " ".join(str(message).split())
    for keyword, option in _SPELT_OUT.items():
        text = text.replace(keyword, option)
    return _KEYWORD.sub(lambda found: f"--{found[1]}" + " " * bool(found[2]), text)


def without_library_advice(message: object) -> str:
    """A warning without the sentences that name a setting which the command lacks."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", in_own_terms(message))
    return " ".join(each for each in sentences if not _OF_THE_LIBRARY.search(each))
