"""LDA: expectation-maximisation, as a scan of passes over the documents."""

from functools import partial
from typing import Literal, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import (
    ArrayLike,
    Count,
    Role,
    SparseRows,
    Status,
    Work,
    checks,
    compiled,
    loop,
    sparse,
    status_of,
)
from jaxdr.text._counts import training_counts
from jaxdr.text.lda import _collapsed, _variational
from jaxdr.text.lda._dirichlet import WARM_UP
from jaxdr.text.lda._records import (
    LDA,
    NO_WORDS,
    TOO_LARGE,
    Params,
    Problem,
    State,
    beta_of,
    theta_of,
)
from jaxdr.text.lda._settings import as_settings, chosen_method

_PASSES_IN_A_SCAN = 4
"""Outside a trace, Python gets its turn after this many."""


@compiled
def loss(problem: Problem, params: Params) -> Array:
    """Minus the log-likelihood if collapsed, or else minus the ELBO."""
    Problem.check(problem)
    return -_objective(problem, params)


def em_step(problem: Problem, state: State) -> State:
    """An E-step and an M-step over all the documents."""
    (phi, earlier), key = state.opt_state, state._key
    if phi is not None:
        params, phi = _collapsed.full_pass(problem, state.params, phi, state.n_iter)
    elif problem.method == "variational":
        params = _variational.full_pass(problem, state.params, state.n_iter)
    else:
        key, shuffle_key = jax.random.split(checks.as_key(key, "Online LDA"))
        params = _variational.online_pass(problem, state.params, state.n_iter, shuffle_key)
    objectives = jnp.append(earlier, _objective(problem, params))
    history = jnp.where(jnp.arange(problem.max_iter) >= state.n_iter, objectives[-1], state.history)
    converged = _has_settled(problem, state, params.alpha, objectives)
    return State(params, (phi, objectives[1:]), state.n_iter + 1, converged, key, history=history)


def em(problem: Problem, state: State, until: Count) -> State:
    """A scan of `em_step`. Its passes idle once the run has converged, or has reached `until`."""

    def one_pass(state: State, _: None) -> tuple[State, None]:
        return loop.if_due(em_step, problem, state, until), None

    n_passes = until if isinstance(until, int) else _PASSES_IN_A_SCAN
    return lax.scan(one_pass, state, length=n_passes)[0]


@compiled
def step(problem: Problem, state: State) -> State:
    """One `em_step`. A converged state is unchanged, so it suits `lax.scan`."""
    Problem.check(problem, state)
    return loop.unless_converged(em_step, problem, state)


@compiled(Role.STAGE)
def init(problem: Problem, *, key: Array | None = None) -> State:
    """The state before the first pass: random topics."""
    Problem.check(problem)
    key, start_key = jax.random.split(checks.as_key(key, "lda.init"))
    if problem.method == "collapsed":
        params, phi = _collapsed.start(problem, start_key)
    else:
        params, phi = _variational.start(problem, start_key), None
    history, earlier = (jnp.zeros(size, params.alpha.dtype) for size in (problem.max_iter, 2))
    first = loop.first_state(problem, params, None)
    return State(params, (phi, earlier), first.n_iter, first.converged, key, history=history)


@checks.public
def fit(
    counts: ArrayLike,
    n_topics: int,
    *,
    key: Array | None = None,
    alpha: float | ArrayLike = 0.1,
    learn_alpha: bool = True,
    eta: float | Array = 0.01,
    method: Literal["auto", "collapsed", "variational", "online"] = "auto",
    max_iter: int = 200,
    tol: float | Array = 2e-3,
    batch_size: int = 256,
    learning_offset: float | Array = 10.0,
    learning_decay: float | Array = 0.7,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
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
        key: Draws the initial topics.
        alpha: α, or its initial value if it is learned: one number, or K numbers.
        learn_alpha: Whether α is learned, from the sixth pass on.
        eta: η, the count added to every word of every topic.
        method: `"collapsed"` (CVB0) finds the best topics; its objective is the log-likelihood.
            `"variational"` is EM on the evidence lower bound (ELBO), which never decreases.
            `"online"` takes the same steps on mini-batches. `"auto"` is the first if it fits in
            `max_bytes`, or else the second.
        max_iter: The maximum number of passes over the documents.
        tol: Stop once a pass changes the objective by less than this for each token (about the
            relative change of the training perplexity), and α by less than 5 · tol · max(Σα, 1).
        batch_size: The mean number of documents in a mini-batch of the online method.
        learning_offset: The online method's step t has size
            (learning_offset + t) ** -learning_decay.
        learning_decay: The exponent of that step size.
        max_bytes: The memory limit for the collapsed method's topic responsibilities φ.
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
    key = checks.as_key(key, "LDA")
    problem = partial(
        prepare,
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
    return loop.fit(
        problem,
        init,
        loop.Chunks(em),
        finish,
        key=key,
        max_time=max_time,
        callback=callback,
        progress=progress,
        derivative="Differentiate lda.transform.",
    )


@loop.piece
def prepare(
    counts: ArrayLike,
    n_topics: int,
    *,
    alpha: float | ArrayLike = 0.1,
    learn_alpha: bool = True,
    eta: float | Array = 0.01,
    method: Literal["auto", "collapsed", "variational", "online"] = "auto",
    max_iter: int = 200,
    tol: float | Array = 2e-3,
    batch_size: int = 256,
    learning_offset: float | Array = 10.0,
    learning_decay: float | Array = 0.7,
    max_bytes: float = checks.DEFAULT_MAX_BYTES,
) -> Problem:
    """The data and the settings of a fit, as a pytree. The arguments are those of `fit`."""
    inputs = loop.inputs(None if method == "online" else Work.ROWS)  # empty rows would be shuffled
    counts = sparse.without_zeros(training_counts(inputs, counts))
    settings = as_settings(
        inputs, counts, n_topics, alpha, learn_alpha, eta, learning_offset, learning_decay
    )
    chosen = chosen_method(method, counts, len(settings.alpha), max_bytes)
    counts, _ = inputs.laid_out(counts)
    problem = Problem(
        counts=counts,
        lengths=inputs.noted(*_document_lengths(counts)),
        settings=settings,
        method=chosen,
        batch_size=checks.as_count(batch_size, "batch_size"),
        max_iter=checks.as_count(max_iter, "max_iter"),
        tol=inputs.number(tol, "tol"),
    )
    return inputs.prepared(problem)


@loop.piece
def finish(problem: Problem, state: State) -> LDA:
    """The model at this state."""
    Problem.check(problem, state)
    return loop.conclude(problem, _model(problem, state), history=state.n_iter)


def _objective(problem: Problem, params: Params) -> Array:
    is_collapsed = problem.method == "collapsed"
    return (_collapsed.log_likelihood if is_collapsed else _variational.elbo)(problem, params)


def _has_settled(problem: Problem, before: State, alpha: Array, objectives: Array) -> Array:
    tol = cast(Array, problem.tol)
    last_gain, gain = jnp.abs(jnp.diff(objectives)) / problem.lengths.sum()
    # Gains are also small at first, while the topics are still alike; but then they are growing.
    is_flat = (before.n_iter > WARM_UP + 1) & (gain < tol) & (gain <= last_gain)
    # Where each document has one topic, α shrinks for ever; so a small one's change is absolute.
    allowed = 5 * tol * jnp.maximum(before.params.alpha.sum(), 1)
    is_still = jnp.abs(alpha - before.params.alpha).sum() <= allowed
    return (is_flat & is_still) | ~jnp.isfinite(objectives[-1])


@compiled(Role.STAGE)
def _document_lengths(counts: SparseRows) -> tuple[Array, Status]:
    lengths = sparse.row_sums(counts)
    return lengths, status_of({NO_WORDS: (lengths == 0).all()})


@compiled(Role.STAGE)
def _model(problem: Problem, state: State) -> LDA:
    params, document_counts = state.params, state.params.document_counts
    beta = beta_of(params.word_counts, problem.settings.eta)
    if problem.method == "online":  # early batches saw older topics
        document_counts = _variational.infer(problem.counts, beta, params.alpha)
    theta, value = theta_of(document_counts, params.alpha), -_objective(problem, params)
    results = beta.T, theta, params.alpha, problem.lengths.sum() / problem.n, state.history, value
    status = loop.final_status(state, {TOO_LARGE: checks.any_non_finite(results)})
    return LDA(*results, state.n_iter, state.converged, status, problem.method)
