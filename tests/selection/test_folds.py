import jax
import numpy as np
import pytest
from sklearn import linear_model, model_selection

from jaxdr import greedy, lasso
from jaxdr.selection._target import as_target
from tests.selection.cases import regression
from tests.selection.samples import folds_of

pytestmark = pytest.mark.xdist_group("lasso")
X, Y = regression(0)
GROUPS = np.random.default_rng(0).choice(list("abcdefg"), 60)
ALPHAS = [8.0, 2.0, 0.5]
RESAMPLED = [
    (rows, np.setdiff1d(np.arange(60), rows))
    for rows in np.random.default_rng(0).integers(0, 60, (3, 60))
]
SPLITTERS = [
    model_selection.TimeSeriesSplit(3),
    model_selection.GroupShuffleSplit(3, random_state=0),
]


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_held_out_losses_are_scikit_learns():
    for cv in (*SPLITTERS, RESAMPLED):
        groups = None if cv is RESAMPLED else GROUPS
        splits = cv if cv is RESAMPLED else list(cv.split(X, Y, groups))
        peer = linear_model.LassoCV(alphas=ALPHAS, cv=splits, tol=1e-9).fit(np.float64(X), Y)
        for given in ({"cv": cv, "groups": groups}, {"cv": splits}, {"cv": iter(splits)}):
            choice = lasso.cross_validate(X, Y, ALPHAS, **given)
            np.testing.assert_allclose(choice.fold_losses.T, peer.mse_path_, rtol=1e-3)


def test_greedy_search_scores_the_same_splits():
    model, least_squares = greedy.fit(X, Y, 3, cv=SPLITTERS[0]), linear_model.LinearRegression()
    scores = model_selection.cross_val_score(
        least_squares, X[:, model.support], Y, cv=SPLITTERS[0], scoring="neg_mean_squared_error"
    )
    np.testing.assert_allclose(model.losses[-1], -scores.mean(), rtol=1e-3)


def test_a_number_of_folds_keeps_groups_whole():
    folds = folds_of(3, GROUPS, None, X, as_target(Y, 60, "squared", None)[0])
    for mask, (_, rows) in zip(
        folds.test, model_selection.GroupKFold(3).split(X, Y, GROUPS), strict=True
    ):
        np.testing.assert_array_equal(np.flatnonzero(mask), rows)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"cv": [(np.arange(50), np.arange(50, 61))]}, "Split 0.*60 rows"),
        ({"cv": [(np.arange(50), np.arange(0))]}, "no test rows"),
        ({"cv": iter([])}, "used up"),
        ({"cv": RESAMPLED, "groups": GROUPS}, "groups would be ignored"),
        ({"cv": SPLITTERS[0], "key": jax.random.key(0)}, "Drop one"),
        ({"cv": 8, "groups": GROUPS}, "number of groups"),
    ],
)
def test_bad_folds_name_their_cause(given, cause):
    with pytest.raises(ValueError, match=cause):
        lasso.cross_validate(X, Y, ALPHAS, **given)
