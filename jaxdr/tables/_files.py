"""From a file to a grid of cells. Libraries do all of this work."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import duckdb
import numpy as np
import pandas
import pyarrow
import pyarrow.compute
import pyarrow.parquet
import python_calamine

from jaxdr._core import checks
from jaxdr._core.values.status import listing
from jaxdr.tables._text import factorized

WORKBOOKS, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
_ENCODINGS = (
    "ascii utf_8 utf_16 utf_16_le utf_32 cp1252 cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp874 "
    "cp932 cp949 gb18030 big5"
)
"""Among rarer ones, a short file nearly always finds one that seems to fit better."""
_HEAD_STARTS = {"utf_8": 2.0, "cp1252": 0.01}
"""The detector scores text as prose, which tables are not. Bytes are hardly ever valid UTF-8 by
chance, and Western Europe's code page is the commonest of those that tie."""
_MOST_CHAOS = 0.5


class Cells(NamedTuple):
    """One column of a grid. An empty cell is "", and one that its line lacks is None."""

    distinct: list[Any]
    codes: np.ndarray


def cells_of_text(
    path: Path, encoding: str | None, separator: str | None, notes: list[str]
) -> tuple[list[Cells], bool]:
    """The grid, and whether commas separate its fields."""
    _check_room(path, 6 * path.stat().st_size)
    text = _decoded(path.read_bytes(), encoding, notes).removeprefix("\ufeff")
    content = text.replace("\r\n", "\n").replace("\r", "\n").encode()
    del text
    if not content or content.isspace():
        return [], False
    # A title or a footer is narrower than the table. Padding allows that, but then DuckDB prefers
    # whichever separator gives most columns, such as a decimal comma. So it is only tried second.
    for layout in {"skiprows": 0}, {"null_padding": True, "parallel": False}:
        try:
            table = _read_csv(content, separator, layout)
        except duckdb.Error as error:
            table, cause = None, str(error).splitlines()[0]
        if table is not None and table.num_columns > 1:
            break
    if table is None:
        raise ValueError(
            "The text is no table. Check that every row has the same number of fields and that "
            f"every quote is closed, or pass separator=. {cause}"
        )
    has_commas = content.count(b",") >= (table.num_columns - 1) * table.num_rows / 2 > 0
    is_comma_separated = has_commas and not any(each in content[:1000] for each in b";\t|")
    return [_of_arrow(column) for column in table.columns], is_comma_separated


def cells_of_workbook(path: Path, sheet: str | int | None, notes: list[str]) -> list[Cells]:
    _check_room(path, 20 * path.stat().st_size)
    try:
        with path.open("rb") as file, python_calamine.load_workbook(file) as workbook:
            names = workbook.sheet_names
            if sheet is not None and sheet not in (*names, *range(len(names))):
                raise ValueError(
                    f"There is no sheet {sheet!r}. Give sheet= one of {listing(names)}."
                )
            wanted = names if sheet is None else [names[sheet] if isinstance(sheet, int) else sheet]
            sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    except python_calamine.CalamineError as error:
        raise ValueError(f"The file is empty, damaged, locked or no workbook: {error}") from None
    sizes = np.array([each.height * each.width for each in sheets])
    chosen = sheets[np.argmax(4 * sizes >= sizes.max())]  # a small first sheet is a cover or notes
    if others := [each.name for each in sheets if each is not chosen and each.height]:
        notes.append(f"Read the sheet {chosen.name!r}. For {listing(others)}, pass sheet=.")
    columns = zip(*chosen.to_python(skip_empty_area=False), strict=True)
    return [
        Cells(*factorized([cell.strip() if type(cell) is str else cell for cell in column]))
        for column in columns
    ]


def frame_of_parquet(path: Path) -> pandas.DataFrame:
    try:
        with path.open("rb") as file:
            about = pyarrow.parquet.read_metadata(file)
            _check_room(path, 8 * about.num_rows * about.num_columns)
            frame = pandas.read_parquet(file, engine="pyarrow")
    except pyarrow.ArrowException as error:
        raise ValueError(f"The file is empty, damaged or not Parquet: {error}") from None
    return frame.reset_index(drop=not any(frame.index.names))


def _check_room(path: Path, n_bytes: int) -> None:
    remedy = "Read a sample of its rows, or use a machine with more memory"
    checks.check_room(n_bytes, f"Reading {path.name}", remedy, on_host=True)


def _decoded(content: bytes, encoding: str | None, notes: list[str]) -> str:
    if encoding is not None:
        try:
            return content.decode(encoding)
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"The file cannot be read with encoding={encoding!r}: {error}"
            ) from None
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS.split(), threshold=3, preemptive_behaviour=False
    )
    scores = [
        (each.chaos - _HEAD_STARTS.get(name, 0), place, name)
        for place, each in enumerate(matches)
        for name in each.could_be_from_charset
    ]
    if not scores or min(scores)[0] > _MOST_CHAOS:
        raise ValueError(
            "The file is not text in a common encoding. If it is text, pass encoding=. A workbook "
            "or a Parquet file needs its usual ending, and an archive must be unpacked."
        )
    _, place, name = min(scores)
    if not name.startswith("utf") and not content.isascii():
        notes.append(
            f"The text is not Unicode, and was read as {name}. If its letters look wrong, pass "
            "encoding=, such as cp1252 for Western Europe or cp1250 for Central Europe."
        )
    return str(matches[place])


def _read_csv(content: bytes, separator: str | None, layout: dict[str, Any]) -> pyarrow.Table:
    """From memory, since DuckDB would take a path for a pattern or an address."""
    with duckdb.connect(config={"temp_directory": ""}) as database:
        database.execute("SET enable_progress_bar = false")
        return database.read_csv(
            io.BytesIO(content),
            sep=separator,
            quotechar='"',
            escapechar='"',
            comment="",
            header=False,
            all_varchar=True,
            na_values="\n",  # which no cell is, so that null stands only for padding
            allow_quoted_nulls=False,
            max_line_size=max(min(len(content), 2**24), 2**21),
            **layout,
        ).to_arrow_table()


def _of_arrow(column: pyarrow.ChunkedArray) -> Cells:
    trimmed = pyarrow.compute.utf8_trim_whitespace(column).cast(pyarrow.large_string())
    coded = trimmed.combine_chunks().dictionary_encode("encode")
    return Cells(coded.dictionary.to_numpy(zero_copy_only=False).tolist(), coded.indices.to_numpy())
