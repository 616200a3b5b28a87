"""An analysis, or new rows on its map, as the page and the picture show it."""

from typing import Any

import numpy as np

from jaxdr.analysis import Analysis, Cluster, Prediction
from jaxdr.plot._description import Card, Description, Level


def description_of(model: Analysis, table: Any, title: str) -> Description:
    levels = [
        Level(labels, [_card(each, each.size) for each in clusters])
        for labels, clusters in zip(model.levels, model._described, strict=True)
    ]
    scores = {"how unusual": model.unusual, "neighbours kept on the map": model.neighbors_kept}
    return Description(title, model.verdict(), model.embedding, levels, model.level, table, scores)


def description_of_new_rows(
    model: Analysis, new: Prediction, table: Any, title: str
) -> Description:
    sizes = np.bincount(new.labels[new.labels >= 0], minlength=len(model.names))
    cards = [_card(each, int(sizes[each.number])) for each in model.clusters if sizes[each.number]]
    summary = (
        f"{len(new.labels):,} new rows on an earlier map. The clusters' markers and outcomes are "
        "those of the earlier rows."
    )
    summary += "".join(f" {name} has drifted: {how}." for name, how in list(new.drift.items())[:5])
    levels = [Level(new.labels, cards)]
    return Description(
        title, summary, new.embedding, levels, 0, table, {"how unusual": new.unusual}
    )


def _card(cluster: Cluster, size: int) -> Card:
    outcome = None if cluster.outcome is None else str(cluster.outcome)
    return Card(cluster.number, cluster.name, size, cluster.is_separate, cluster.markers, outcome)
