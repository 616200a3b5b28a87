"""Which measurements predict prostate-specific antigen? Greedy search beside the LASSO.

    python examples/prostate.py prostate.csv --picture prostate.png

The data are from Stamey et al. 1989, as given with The Elements of Statistical Learning: a
comma-separated table with the predictors, the target `lpsa`, and a True/False column `train`.
"""

import argparse

import jax
import numpy as np
import pandas as pd
from matplotlib import pyplot

from jaxdr import read_table
from jaxdr.plot import coefficient_path, selection_loss
from jaxdr.selection import greedy, lasso

PREDICTORS = ["lcavol", "lweight", "age", "lbph", "svi", "lcp", "gleason", "pgg45"]


def read(file):
    """Standardised predictors, the target, and which rows are for training."""
    table = read_table(file).rename(columns=str.lower)
    if missing := [name for name in [*PREDICTORS, "lpsa", "train"] if name not in table]:
        raise ValueError(f"no columns {missing}. The first line must name them.")
    numbers = table[[*PREDICTORS, "lpsa"]].apply(pd.to_numeric, errors="coerce").astype(float)
    if unread := numbers.columns[~np.isfinite(numbers).all()].tolist():
        raise ValueError(f"columns {unread} have gaps, or values that are not plain numbers.")
    table["train"] = (
        table.train.astype(str).str.strip().str.lower().map({"true": True, "false": False})
    )
    if table.train.dtype != bool or table.train.nunique() != 2:
        raise ValueError("column 'train' must be True in some rows, and False in all others.")
    x = numbers[PREDICTORS]
    return (x - x.mean()) / x.std(ddof=0).replace(0, 1), numbers.lpsa, table.train


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file")
    parser.add_argument("--picture", help="where to save the plots")
    arguments = parser.parse_args(argv)
    try:
        x, y, is_train = read(arguments.file)
    except (OSError, ValueError) as error:
        parser.error(f"{arguments.file}: {error}")
    train = x[is_train], y[is_train]

    # The file is sorted by its target, so the folds must be shuffled.
    choice = lasso.cross_validate(*train, cv=10, key=jax.random.key(0))
    ranking = greedy.fit(*train, len(PREDICTORS))
    models = {
        "least squares": ranking,
        "best pair": greedy.fit(*train, 2),
        "LASSO": lasso.fit(*train, choice.alpha_1se),
        "LASSO, refitted": lasso.fit(*train, choice.alpha_1se, refit=True),
    }

    def summary(model):
        misses = lasso.predict(model, x[~is_train]) - y[~is_train]
        return [float(model.intercept), *model.coef.tolist(), np.mean(misses**2)]

    columns = {name: summary(model) for name, model in models.items()}
    table = pd.DataFrame(columns, index=["intercept", *PREDICTORS, "test error"])
    print(table.replace(0, np.nan).to_string(float_format="%.3f", na_rep=""))
    print(f"The LASSO's alpha, by the one-standard-error rule: {choice.alpha_1se:.3f}")

    if arguments.picture:
        figure, (left, right) = pyplot.subplots(1, 2, figsize=(12, 4.4), layout="constrained")
        coefficient_path(choice, PREDICTORS, ax=left).set_title("LASSO")
        selection_loss(ranking, PREDICTORS, ax=right).set_title("Forward search, training rows")
        figure.savefig(arguments.picture)
        pyplot.close(figure)
    return table


if __name__ == "__main__":
    main()
