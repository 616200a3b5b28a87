"""Latent Dirichlet allocation: documents as mixes of topics, and topics as mixes of words."""

from jaxdr.text.lda._fit import finish, fit, init, loss, prepare, step
from jaxdr.text.lda._inspect import coherence, perplexity, top_words, transform
from jaxdr.text.lda._records import LDA, Params, Problem, State
from jaxdr.text.lda._sample import sample
from jaxdr.text.lda._stream import Stream, finish_stream, init_stream, update

__all__ = [
    "LDA",
    "Problem",
    "State",
    "Params",
    "Stream",
    "fit",
    "transform",
    "perplexity",
    "coherence",
    "top_words",
    "sample",
    "prepare",
    "init",
    "step",
    "loss",
    "finish",
    "init_stream",
    "update",
    "finish_stream",
]
