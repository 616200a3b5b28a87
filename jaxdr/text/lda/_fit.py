"""LDA: a pass of EM, the scan of passes, and `fit`."""

from dataclasses import replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxdr._core.arguments import takes
from jaxdr._core.arguments.buckets import padded
from jaxdr._core.arguments.settings import as_key
from jaxdr._core.execution.kinds import is_numpy_kind
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.execution.programs import compiled
from jaxdr._core.method import loop
from jaxdr._core.method.iterative import iterative_method
from jaxdr._core.method.states import Problem
from jaxdr._core.sparse import SparseRows, entries, row_sums, without_zeros
from jaxdr._core.values.bundles import Bundle
from jaxdr._core.values.status import Status, any_non_finite, status_of
from jaxdr._core.values.tracing import is_concrete
from jaxdr.text._counts import Counts
from jaxdr.text.lda import _collapsed, _variational
from jaxdr.text.lda._dirichlet import WARM_UP
from jaxdr.text.lda._records import LDA, NO_WORDS, TOO_LARGE, Params, Passes, beta_of, theta_of
from jaxdr.text.lda._settings import Alpha, Learns, Offset, Topics

_COPIES_OF_PHI = 3  # the first state, the latest, and a copy for any callback


def _objective(problem: Bundle, params: Params) -> Array:
    """The log-likelihood if collapsed, or else the variational bound."""
    is_collapsed = problem.method == "collapsed"
    return (_collapsed.log_likelihood if is_collapsed else _variational.bound)(problem, params)


def _one_pass(problem: Bundle, state: Passes) -> Passes:
    """An E-step and an M-step, over all the documents."""
    params, (phi, earlier), key, n_iter = state.params, state._memory, state._key, state.n_iter
    if problem.method == "collapsed":
        params, phi = _collapsed.full_pass(problem, params, phi, n_iter)
    elif problem.method == "variational":
        params = _variational.full_pass(problem, params, n_iter)
    else:
        key, shuffle_key = jax.random.split(key)
        params = _variational.online_pass(problem, params, n_iter, shuffle_key)
    objectives = jnp.append(earlier, _objective(problem, params))
    converged = _has_settled(problem, state, params.alpha, objectives)
    return replace(
        state, params=params, converged=converged, _key=key, _memory=(phi, objectives[1:])
    )


def _passes(one_pass: Any, problem: Problem, state: Passes, until: Any) -> Passes:
    """EM as a scan, whose outputs are the history. Passes before `state` or past `until` idle."""
    n_done = state.n_iter

    def advance(state: Passes, turn: tuple[Array, Array]) -> tuple[Passes, Array]:
        index, recorded = turn
        # A loop of at most one trip, since a `cond` would copy φ.
        state = loop.steps_until(one_pass, problem, state, jnp.minimum(index + 1, until))
        return state, jnp.where(index < n_done, recorded, state._memory[1][-1])

    turns = jnp.arange(problem.max_iter, dtype=jnp.int32), state.history
    state, history = lax.scan(advance, replace(state, history=None), turns)
    return replace(state, history=history)


def _has_settled(problem: Bundle, before: Passes, alpha: Array, objectives: Array) -> Array:
    last_gain, gain = jnp.abs(jnp.diff(objectives)) / problem.lengths.sum()
    # Gains are also small at first, while the topics are still alike; but then they are growing.
    is_flat = (before.n_iter > WARM_UP + 1) & (gain < problem.tol) & (gain <= last_gain)
    # Where each document has one topic, α shrinks for ever; so a small one's change is absolute.
    allowed = 5 * problem.tol * jnp.maximum(before.params.alpha.sum(), 1)
    is_still = jnp.abs(alpha - before.params.alpha).sum() <= allowed
    return (is_flat & is_still) | ~jnp.isfinite(objectives[-1])


def _prepare(given: Bundle) -> dict[str, Any]:
    counts, method = without_zeros(given.counts), given.method
    phi_bytes = _COPIES_OF_PHI * entries(counts)[0].size * given.n_topics * counts.dtype.itemsize
    if method == "auto":
        method = "collapsed" if phi_bytes <= given.max_bytes else "variational"
    if method == "collapsed":
        remedy = 'Use method="variational" or method="online"'
        check_memory(phi_bytes, given.max_bytes, "Collapsed LDA", remedy)
    # Empty documents have no say, except in how the online method shuffles.
    counts, n = padded(counts, where=given.may_pad and method != "online")
    lengths, status = _survey(counts)
    sizes = {"document_topics": len(given.counts)}
    return dict(counts=counts, n=n, lengths=lengths, method=method, status=status, sizes=sizes)


@compiled
def _survey(counts: SparseRows) -> tuple[Array, Status]:
    lengths = row_sums(counts)
    return lengths, status_of({NO_WORDS: (lengths == 0).all()})


def _init(problem: Bundle, key: Array | None) -> Passes:
    key, start_key = jax.random.split(as_key(key, "lda.init"))
    if problem.method == "collapsed":
        params, phi = _collapsed.start(problem, start_key)
    else:
        params, phi = _variational.start(problem, start_key), None
    history, earlier = (jnp.zeros(size, problem.alpha.dtype) for size in (problem.max_iter, 2))
    return Passes(params, _key=key, _memory=(phi, earlier), history=history)


def _result(problem: Bundle, state: Passes) -> LDA:
    params, document_counts = state.params, state.params.document_counts
    beta = beta_of(params.word_counts, problem.eta)
    if problem.method == "online":  # early batches saw older topics
        document_counts = _variational.infer(problem.counts, beta, params.alpha)
    theta, value = theta_of(document_counts, params.alpha), -_objective(problem, params)
    results = beta.T, theta, params.alpha, problem.lengths.sum() / problem.n, state.history, value
    status = status_of({TOO_LARGE: any_non_finite(results)})
    return LDA(*results, state.n_iter, state.converged, status, problem.method)


def fit(
    counts: Counts,
    n_topics: Topics,
    *,
    key: takes.Key = None,
    alpha: Alpha = 0.1,
    learn_alpha: Learns = True,
    eta: takes.Positive = 0.01,
    method: Literal["auto", "collapsed", "variational", "online"] = "auto",
    max_iter: takes.Count = 200,
    tol: takes.NotNegative = 2e-3,
    batch_size: takes.Count = 256,
    learning_offset: Offset = 10.0,
    learning_decay: takes.Share = 0.7,
    max_bytes: takes.Bytes = DEFAULT_MAX_BYTES,
    max_time: float | None = None,
    callback: loop.Callback | None = None,
    progress: bool | None = None,
) -> LDA:
    """Learn K topics from word counts.

    A document has Poisson(λ) tokens and a topic mix θ ~ Dirichlet(α). Each token draws a topic
    from θ, then a word from that topic's row of β. All four are learned. A pass takes time
    O((nonzeros + V) · K). Memory is O(nonzeros + (documents + V) · K), and the collapsed method
    adds O(nonzeros · K). Blei, Ng and Jordan (2003), "Latent Dirichlet allocation".

    Args:
        counts: (documents, V), sparse or dense, and not negative.
        n_topics: K.
        key: Draws the start.
        alpha: α, or where its learning starts: one number, or K.
        learn_alpha: Whether α is learned, from the sixth pass on.
        eta: η, the count added to every word of every topic.
        method: `"collapsed"` (CVB0) finds the best topics; its objective is the log-likelihood.
            `"variational"` is EM on the variational bound, which never falls. `"online"` takes
            the same steps on mini-batches. `"auto"` is the first if it fits in `max_bytes`, or
            else the second.
        max_iter: The most passes over the documents.
        tol: Stop once a pass changes the objective by less than this for each token (about the
            relative change of the training perplexity), and α by less than 5 · tol · max(Σα, 1).
        batch_size: The mean number of documents in a mini-batch of the online method.
        learning_offset: Its step t has size (learning_offset + t) ** -learning_decay.
        learning_decay: See above.
        max_bytes: The most memory for the collapsed method's φ.
        max_time: Stop after about this many seconds.
        callback: Sees the state after each pass, and stops the fit by returning True.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.

    Examples:
        >>> from jaxdr.text import corpus, lda
        >>> words = corpus.fit(["cat cat dog", "dog cat cat", "sun sun rain", "rain sun sun"])
        >>> model = lda.fit(words.counts, 2, key=jax.random.key(0))
        >>> sorted(lda.top_words(model, words.vocabulary, 2))
        [['cat', 'dog'], ['sun', 'rain']]
    """
    return _trimmed(_LDA.fit(**locals()))


_LDA = iterative_method(
    _prepare,
    _init,
    _one_pass,
    lambda problem, params: -_objective(problem, params),
    finish=_result,
    derivative="",
    settings=fit,
    name="LDA",
)
_LDA = replace(_LDA, _chunk=_passes)
prepare, init, loss = _LDA.prepare, _LDA.init, _LDA.loss


@compiled
def step(problem: Problem, state: Passes) -> Passes:
    """One pass over the documents. A converged state is returned as it is."""
    new: Any = _LDA.step(problem, state)
    is_due = jnp.arange(problem.max_iter) >= state.n_iter
    return replace(new, history=jnp.where(is_due, new._memory[1][-1], state.history))


def finish(problem: Problem, state: Passes) -> LDA:
    """The model at this state."""
    return _trimmed(_LDA.finish(problem, state))


def _trimmed(model: LDA) -> LDA:
    if not is_concrete(model):
        return model
    history: Any = np.asarray(model.history)[: int(model.n_iter)]
    return replace(model, history=history if is_numpy_kind(model) else jax.device_put(history))
