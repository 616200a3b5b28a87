import jax
import pytest
from matplotlib import pyplot
from scipy.stats import spearmanr
from sklearn.decomposition import PCA

from examples import swiss_roll
from jaxdr import datasets


def test_the_example_scores_and_draws_a_method(tmp_path, capsys):
    picture = tmp_path / "roll.png"
    swiss_roll.main(["classical_scaling", "--rows", "243", "--output", str(picture)])
    pyplot.close("all")
    roll = datasets.swiss_roll(243, key=jax.random.key(0))
    axes = PCA(2).fit_transform(roll.x).T
    expected = max(abs(spearmanr(axis, roll.coordinates[:, 0])[0]) for axis in axes)
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(expected, abs=1e-3)
    assert pyplot.imread(picture).std() > 0.05
