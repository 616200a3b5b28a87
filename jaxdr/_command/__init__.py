"""The command: read a table, analyse it, say what was found, and write the files."""

import argparse
import gc
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxdr import analysis
from jaxdr._command.options import READER_OPTIONS, in_own_terms, parser, without_library_advice
from jaxdr._command.outputs import ENDINGS, output_paths, write_all, write_table
from jaxdr._core.runtime.progress import showing, stage
from jaxdr._core.values.printing import printable
from jaxdr._core.values.status import FitWarning
from jaxdr.storage import load, save
from jaxdr.tables._read import read_table

_MOST_COLUMNS_ON_THE_PAGE = 100


def run() -> None:
    """`main` in a process of its own, which need not search its modules for garbage."""
    gc.freeze()
    gc.set_threshold(100_000)
    main()
    gc.freeze()


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parser().parse_args(argv)
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(errors="backslashreplace")  # a console may lack a column name's letters
    try:
        with warnings.catch_warnings(record=True) as caught, showing():
            warnings.simplefilter("always", FitWarning)
            report = _run(arguments)
    except ImportError as error:
        sys.exit(f"jaxdr: The command needs {error.name or 'more packages'}. Install jaxdr[cli].")
    except OSError as error:
        sys.exit(
            f"jaxdr: {error.filename}: {error.strerror}. Check the path."
            if error.filename
            else f"jaxdr: {in_own_terms(error)}"
        )
    except (TypeError, ValueError) as error:
        sys.exit(f"jaxdr: {in_own_terms(error)}")
    except KeyboardInterrupt:
        sys.excepthook = lambda *_: None  # it ends as Ctrl-C does, without a traceback
        raise
    notes = (without_library_advice(each.message) for each in caught if each.category is FitWarning)
    for note in dict.fromkeys(filter(None, notes)):
        print(f"Warning: {note}", file=sys.stderr)
    print(report)


def _run(arguments: argparse.Namespace) -> str:
    is_assigning = arguments.model is not None and not arguments.refit
    _check_combination(arguments, is_assigning)
    from jaxdr.plot import _analysis, _page, _picture  # here, so that a missing extra shows at once

    inputs = [each for each in (arguments.file, arguments.model) if each is not None]
    name = arguments.output or ("map" if arguments.model is None else "new-map")
    paths = output_paths(name, ENDINGS[: -1 if is_assigning else None], inputs)
    earlier = None if arguments.model is None else _loaded(arguments.model)
    stage("Reading")
    table, title = _read(arguments)

    result: analysis.Analysis | analysis.Prediction
    if earlier is not None and is_assigning:
        model, result = earlier, analysis.predict(earlier, table)
        report = _assignment(model, result)
    else:
        model = result = analysis.fit(
            table,
            key=jax.random.key(arguments.seed),
            outcome=arguments.outcome,
            text=arguments.text,
            drop=arguments.drop,
            n_clusters=arguments.clusters,
            like=earlier,
            numbers=arguments.numbers,
        )
        report = model.summary(_row_names(table, model))

    stage("Writing")
    shown = table.iloc[:, :_MOST_COLUMNS_ON_THE_PAGE]
    if isinstance(result, analysis.Prediction):
        description = _analysis.description_of_new_rows(model, result, shown, title)
    else:
        description = _analysis.description_of(model, shown, title)
    added = {
        "cluster": result.labels,
        "cluster_name": np.array([*model.names, ""], object)[result.labels],
    }
    added |= {
        "map_x": result.embedding[:, 0],
        "map_y": result.embedding[:, 1],
        "unusual": result.unusual.round(3),
    }
    writers: list[Callable[[Path], object]] = [
        lambda path: path.write_text(_page.page_of(description).html, "utf-8"),
        lambda path: _picture.picture_of(description).savefig(path),
        lambda path: write_table(table, added, path),
        lambda path: save(path, model),
    ]
    write_all(dict(zip(paths, writers, strict=False)))
    return f"{report}\n\nWrote {', '.join(map(str, paths))}."


def _check_combination(arguments: argparse.Namespace, is_assigning: bool) -> None:
    if arguments.refit and arguments.model is None:
        raise ValueError("--refit refreshes an earlier model. Name its file with --model.")
    if arguments.model is not None and arguments.file is None:
        raise ValueError("--model needs new rows. Put the name of their file first.")
    settled = {
        "--clusters": arguments.clusters,
        "--text": arguments.text,
        "--numbers": arguments.numbers != "auto",
    }
    settled |= {"--outcome": is_assigning and arguments.outcome, "--drop": arguments.drop}
    if arguments.model is not None and (given := [name for name in settled if settled[name]]):
        raise ValueError(f"The earlier model has settled {given[0]}. Leave it out, or --model.")


def _loaded(path: Path) -> analysis.Analysis:
    if not isinstance(model := load(path), analysis.Analysis):
        raise ValueError(f"{path} holds no analysis. Pass --model a file that this command wrote.")
    return model


def _read(arguments: argparse.Namespace) -> tuple[Any, str]:
    """The table and its title."""
    import pandas

    if arguments.file is None:
        from plotly.data import gapminder

        table = gapminder(year=2007).drop(columns=["year", "iso_alpha", "iso_num"])
        return table.reset_index(drop=True), "Countries in 2007 (gapminder.org, CC BY)"
    if arguments.file.suffix.lower() == ".npy":
        if (matrix := np.load(arguments.file)).ndim != 2:
            raise ValueError(
                f"{arguments.file} has the shape {matrix.shape}. Save rows by columns."
            )
        return pandas.DataFrame(matrix).add_prefix("column "), arguments.file.name
    table = read_table(
        arguments.file, **{name: getattr(arguments, name) for name in READER_OPTIONS}
    )
    for note in table.attrs["notes"]:
        print(in_own_terms(note))
    return table, arguments.file.name


def _row_names(table: Any, model: analysis.Analysis) -> Any:
    """The first column that tells the rows apart, or else their numbers from 1."""
    names = (name for name, why in model.dropped.items() if why in ("an identifier", "row numbers"))
    unique = (table[name] for name in names if name in table and table[name].is_unique)
    return next(unique, np.arange(1, len(table) + 1))


def _assignment(model: analysis.Analysis, new: analysis.Prediction) -> str:
    n, n_before = len(new.labels), len(model.labels)
    lines = [f"{n:,} rows were assigned to the model's clusters."]
    for cluster in model.clusters:
        size = int((new.labels == cluster.number).sum())
        shares = f"{size / n:.0%}, against {cluster.size / n_before:.0%} before"
        lines.append(f"  {cluster.number}: {cluster.name}: {size:,} rows ({shares})")
    now, before = ((each.unusual > 0.5).mean() for each in (new, model))
    lines.append(f"{now:.0%} of the rows are unusual, against {before:.0%} before.")
    if not new.drift:
        return "\n".join([*lines, "No column shows drift."])
    lines += ["Drift:", *(f"  {printable(name)}: {how}" for name, how in new.drift.items())]
    return "\n".join([*lines, "If the change is real, run again with --refit."])
