"""The files that the command writes: all of them whole, and none over an input."""

import contextlib
import os
import re
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

ENDINGS = ".html", ".png", ".clusters.csv", ".npz"
_FORMULA = re.compile(r"(?![-+][\d.,]+$)(\s*[-=+@]|[\t\r])")


def output_paths(name: str, endings: Iterable[str], inputs: Iterable[Path]) -> list[Path]:
    """`name` is a folder, a stem, or the path of any one of the files."""
    stem = Path(name)
    if name.endswith(("/", os.sep)) or stem.is_dir():
        stem /= "map"
    base = next(
        (stem.name[: -len(end)] for end in (*ENDINGS, ".csv") if stem.name.endswith(end)), stem.name
    )
    paths = [stem.with_name(base + ending) for ending in endings]
    for source in inputs:
        for path in paths:
            if path.is_dir() or (path.exists() and path.samefile(source)):
                raise ValueError(f"Writing {path} would overwrite it. Pass another --output.")
    stem.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(stem.parent, os.W_OK):
        raise ValueError(f"The folder {stem.parent} is read-only. Pass another --output.")
    return paths


def write_all(writers: dict[Path, Callable[[Path], object]]) -> None:
    """The files take their names only once all are complete."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}{path.suffix}") for path in writers}
    with contextlib.ExitStack() as cleanup:
        for path, write in writers.items():
            cleanup.callback(drafts[path].unlink, missing_ok=True)
            write(drafts[path])
        for path, draft in drafts.items():
            draft.replace(path)


def write_table(table: Any, added: dict[str, Any], path: Path) -> None:
    """The added columns replace none. A cell that a spreadsheet would run gets an apostrophe."""

    def free(name: str) -> str:
        return free(f"{name}_new") if name in table else name

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    whole = table.assign(**{free(name): values for name, values in added.items()})
    for name in whole.select_dtypes(
        exclude=["number", "bool", "datetime", "datetimetz", "timedelta"]
    ):
        whole[name] = whole[name].map(as_text)
    whole.rename(columns=as_text).to_csv(path, index=False, encoding="utf-8-sig")
