"""A program that was written against any release keeps working."""

import json
from pathlib import Path

import pytest

import jaxdr
from tests.estimators.test_peers import PEERS
from tests.released.write import offered

RELEASES = sorted(Path(__file__).parent.glob("*.json"))
REMOVED = {
    "encode.fit": "numbers",  # only its default changed
    "neighbors.search": "key",
    "toolkit.gradient_method": "settings",
    "toolkit.iterative_method": "settings",
}
"""The changelog gives the upgrade step for each of these arguments."""
AS_THEIR_PEERS = {*PEERS, "ClassicalMDS", "UMAP"}
"""These classes take their peers' arguments, and the changelog has a table of upgrade steps."""


def breaks(old, new):
    """The calls of a function with the `old` parameters that the `new` ones would not take."""
    positional = [each for each in old if each[1] != "KEYWORD_ONLY"]
    moved = [] if new[: len(positional)] == positional else positional
    changed = [each for each in old if each not in new]
    return moved + changed + [each for each in new if each not in old and each[2] == "required"]


def is_inherited(name):
    """From scikit-learn; or set by a fit, where it once was a property."""
    owner, member = name.rsplit(".", 1)
    return name == "estimators.PCA.n_components_" or (
        owner == "estimators.CountVectorizer" and hasattr(jaxdr.estimators.CountVectorizer, member)
    )


def test_a_break_is_noticed():
    a, b = ["a", "POSITIONAL_OR_KEYWORD", "1"], ["b", "POSITIONAL_OR_KEYWORD", "2"]
    assert not breaks([a], [a, b])
    for new in ([b, a], [b], [[*a[:2], "3"]], [a, ["c", "KEYWORD_ONLY", "required"]]):
        assert breaks([a], new)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_name_and_signature_of_a_release_holds(release):
    promised, today = json.loads(release.read_text()), offered()
    assert len(promised) > 300
    assert [name for name in promised if name not in today and not is_inherited(name)] == []
    for name, old in promised.items():
        if name.startswith("estimators.") and name.split(".")[1] in AS_THEIR_PEERS:
            continue
        old = [each for each in old if each[0] != REMOVED[name]] if name in REMOVED else old
        assert not breaks(old, today[name]) if isinstance(old, list) else old == today[name], name
