"""Greedy feature selection: add the best column, or drop the least useful, one at a time."""

from jaxdr.selection._model import predict, predict_proba, transform
from jaxdr.selection.greedy._fit import fit
from jaxdr.selection.greedy._records import Greedy

__all__ = ["fit", "predict", "predict_proba", "transform", "Greedy"]
