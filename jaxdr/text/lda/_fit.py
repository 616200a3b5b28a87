"""Fitting: `fit`, and the five pieces that it is made of."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxdr._core.arguments.inputs import ArrayLike
from jaxdr._core.arguments.settings import as_choice, as_count, as_key, as_number, out_of_range
from jaxdr._core.execution.devices import splitting
from jaxdr._core.execution.memory import DEFAULT_MAX_BYTES, check_memory
from jaxdr._core.method.derivatives import refuse_derivative
from jaxdr._core.method.loop import Callback, counted, run, unless_converged
from jaxdr._core.sparse import SparseRows, entries, row_sums, without_zeros
from jaxdr._core.values.status import (
    NOT_CONVERGED,
    Status,
    any_non_finite,
    checked,
    failed,
    spoil,
    status_of,
)
from jaxdr._core.values.tracing import is_concrete
from jaxdr.text._counts import as_counts, status_of_counts
from jaxdr.text.lda import _collapsed, _variational
from jaxdr.text.lda._dirichlet import WARM_UP
from jaxdr.text.lda._records import (
    LDA,
    NO_WORDS,
    TOO_LARGE,
    Params,
    Problem,
    Settings,
    State,
    as_n_topics,
    as_settings,
    beta_of,
    status_of_settings,
    theta_of,
)

_COPIES_OF_PHI = 3  # the first state, the latest, and a copy for any callback


@splitting
def fit(
    counts: ArrayLike,
    n_topics: int,
    *,
    key: Array | None = None,
    alpha: ArrayLike = 0.1,
    learn_alpha: bool = True,
    eta: float | Array = 0.01,
    method: str = "auto",
    max_iter: int = 200,
    tol: float | Array = 2e-3,
    batch_size: int = 256,
    learning_offset: float | Array = 10.0,
    learning_decay: float | Array = 0.7,
    max_bytes: float = DEFAULT_MAX_BYTES,
    max_time: float | None = None,
    callback: Callback | None = None,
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
    key = as_key(key, "lda.fit")
    problem = prepare(
        counts,
        n_topics,
        alpha=alpha,
        learn_alpha=learn_alpha,
        eta=eta,
        method=method,
        max_iter=max_iter,
        tol=tol,
        batch_size=batch_size,
        learning_offset=learning_offset,
        learning_decay=learning_decay,
        max_bytes=max_bytes,
    )
    problem = refuse_derivative(problem, "lda.fit")
    state = run(
        _step,
        problem,
        init(problem, key=key),
        name="lda",
        max_time=max_time,
        callback=callback,
        progress=progress,
    )
    return finish(problem, state)


def prepare(
    counts: ArrayLike,
    n_topics: int,
    *,
    alpha: ArrayLike = 0.1,
    learn_alpha: bool = True,
    eta: float | Array = 0.01,
    method: str = "auto",
    max_iter: int = 200,
    tol: float | Array = 2e-3,
    batch_size: int = 256,
    learning_offset: float | Array = 10.0,
    learning_decay: float | Array = 0.7,
    max_bytes: float = DEFAULT_MAX_BYTES,
) -> Problem:
    """Check the data and settings of `fit`, and hold them as a pytree."""
    counts = without_zeros(as_counts(counts))
    n_topics = as_n_topics(n_topics, counts)
    method = as_choice(method, "method", ("auto", "collapsed", "variational", "online"))
    phi_bytes = _COPIES_OF_PHI * entries(counts)[0].size * n_topics * counts.dtype.itemsize
    if method == "auto":
        method = "collapsed" if phi_bytes <= max_bytes else "variational"
    if method == "collapsed":
        remedy = 'Use method="variational" or method="online"'
        check_memory(phi_bytes, max_bytes, "Collapsed LDA", remedy)
    settings = as_settings(
        n_topics, counts.dtype, alpha, learn_alpha, eta, learning_offset, learning_decay
    )
    tolerance = as_number(tol, "tol", counts.dtype)
    max_iter, batch_size = as_count(max_iter, "max_iter"), as_count(batch_size, "batch_size")
    lengths, status = _survey(counts, settings, tolerance)
    problem = Problem(status, counts, lengths, settings, tolerance, max_iter, method, batch_size)
    return checked(problem)


def init(problem: Problem, *, key: Array | None = None) -> State:
    """A random start. Its `params` has `word_counts` (V, K), `document_counts` and `alpha`."""
    return _init(problem, as_key(key, "lda.init"))


@jax.jit
def step(problem: Problem, state: State) -> State:
    """One pass over the documents. A converged state is returned as it is."""
    return unless_converged(_step, problem, state)


@jax.jit
def loss(problem: Problem, params: Params) -> Array:
    """The negated objective: the log-likelihood if collapsed, or else the variational bound."""
    objective = _collapsed.log_likelihood if problem._method == "collapsed" else _variational.bound
    return -objective(problem, params)


def finish(problem: Problem, state: State) -> LDA:
    """The model that a state stands for."""
    model = _finish(problem, state)
    if is_concrete(model) and model.history.ndim == 1:
        history = jax.device_put(np.asarray(model.history)[: int(model.n_iter)])
        model = dataclasses.replace(model, history=history)
    return checked(model)


@jax.jit
def _survey(counts: SparseRows, settings: Settings, tol: Array) -> tuple[Array, Status]:
    lengths = row_sums(counts)
    flags = {NO_WORDS: (lengths == 0).all(), out_of_range("tol", "at least 0"): ~(tol >= 0)}
    return lengths, status_of(flags, status_of_counts(counts), status_of_settings(settings))


@jax.jit
def _init(problem: Problem, key: Array) -> State:
    key, start_key = jax.random.split(key)
    alpha, phi = problem._settings.alpha, None
    if problem._method == "collapsed":
        params, phi = _collapsed.start(problem, start_key)
    else:
        params = _variational.start(problem, start_key)
    history = jnp.zeros(problem.max_iter, alpha.dtype)
    return State(params, history, jnp.zeros((), jnp.int32), failed(problem.status), key, phi)


def _step(problem: Problem, state: State) -> State:
    params, phi, key, n_iter = state.params, state._phi, state._key, state.n_iter
    if phi is not None:
        params, phi = _collapsed.full_pass(problem, params, phi, n_iter)
    elif problem._method == "variational":
        params = _variational.full_pass(problem, params, n_iter)
    else:
        key, shuffle_key = jax.random.split(key)
        params = _variational.online_pass(problem, params, n_iter, shuffle_key)

    objective = -loss(problem, params)
    alpha = state.params.alpha
    earlier = state.history[jnp.clip(n_iter - jnp.array([2, 1]), 0, problem.max_iter - 1)]
    last_gain, gain = jnp.abs(jnp.diff(jnp.append(earlier, objective))) / problem._lengths.sum()
    # Gains are also small at first, while the topics are still alike; but then they are growing.
    is_flat = (n_iter > WARM_UP + 1) & (gain < problem._tol) & (gain <= last_gain)
    history = jnp.where(jnp.arange(problem.max_iter) >= n_iter, objective, state.history)
    # Where each document has one topic, α shrinks for ever; so a small one's change is absolute.
    has_settled = jnp.abs(params.alpha - alpha).sum() <= 5 * problem._tol * jnp.maximum(
        alpha.sum(), 1
    )
    converged = (is_flat & has_settled) | ~jnp.isfinite(objective)
    return counted(state, params=params, history=history, converged=converged, _key=key, _phi=phi)


@jax.jit
def _finish(problem: Problem, state: State) -> LDA:
    params = state.params
    beta, document_counts = (
        beta_of(params.word_counts, problem._settings.eta),
        params.document_counts,
    )
    if problem._method == "online":  # early batches saw older topics
        document_counts = _variational.infer(problem._counts, beta, params.alpha)
    theta = theta_of(document_counts, params.alpha)
    results = beta.T, theta, params.alpha, problem._lengths.mean(), state.history
    value = loss(problem, params)
    is_too_large = any_non_finite(results, value) & ~failed(problem.status)
    status = status_of({TOO_LARGE: is_too_large, NOT_CONVERGED: ~state.converged}, problem.status)
    topics, theta, alpha, mean_length, history = spoil(results, failed(status))
    return LDA(
        topics=topics,
        document_topics=theta,
        alpha=alpha,
        mean_length=mean_length,
        history=history,
        loss=spoil(value, failed(status)),
        n_iter=state.n_iter,
        converged=state.converged & ~failed(status),
        status=status,
        method=problem._method,
    )
