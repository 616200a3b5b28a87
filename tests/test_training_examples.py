import re

import jax
import pytest
from matplotlib import pyplot

from examples import feature_weights, many_sets, vq_autoencoder

pytestmark = pytest.mark.exhaustive


def numbers_printed_by(example, folder, capsys, *arguments):
    with jax.numpy_dtype_promotion("standard"):  # which optax's Adam needs
        example.main([*arguments, "--output", str(folder / "picture.png")])
    pyplot.close("all")
    assert pyplot.imread(folder / "picture.png").std() > 0.05
    return [float(each) for each in re.findall(r"[\d.]+$", capsys.readouterr().out, re.M)]


def test_one_vmap_counts_the_clusters_of_many_sets(tmp_path, capsys):
    assert numbers_printed_by(many_sets, tmp_path, capsys, "--sets", "50")[0] > 0.9


def test_learned_weights_bring_out_the_kinds_of_wine(tmp_path, capsys):
    equal, learned = numbers_printed_by(feature_weights, tmp_path, capsys)
    assert equal > 0.4 and learned < 0.15


def test_restarts_keep_an_autoencoders_codes_in_use(tmp_path, capsys):
    printed = numbers_printed_by(vq_autoencoder, tmp_path, capsys, "--steps", "500")
    n_without, _, n_with, error = printed
    assert n_without < n_with >= 61
    assert error < 0.05  # the mean image has 0.073
