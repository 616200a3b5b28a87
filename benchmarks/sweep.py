"""Every public function and estimator method, warm and at its defaults, beside its fastest peer.

python benchmarks/sweep.py [PATTERN] [--check]

It prints the ratios, worst first, and fails if a public name has no row and no reason. PATTERN is a
regular expression that picks rows. The peers are scikit-learn, SciPy, faiss-cpu, umap-learn,
openTSNE, fast_hdbscan, igraph and skrub. The other benchmarks compare the quality of the answers.
"""

import argparse
import contextlib
import functools
import inspect
import re
import statistics
import sys
import time
import warnings
import weakref

import harness  # noqa: F401  It gives the run a cache of its own.
import jax
import numpy as np
import sweep_inputs
from sweep_functions import JOBS
from sweep_methods import METHODS

import jaxdr
from jaxdr import estimators

REASONS = {
    r".*\.(prepare|init|step|loss|finish)": "fit is made of these pieces",
    r"(plot|datasets)\..*|check|cache_on_disk": "it draws, makes test data, or sets something",
    r"(compare|single_cell)\..*": "it hands its work to fits that have rows",
    r"toolkit\.(\w+_method|record)": "it defines a method, and computes nothing",
    r"toolkit\.(edge_sum|pair_sum|\w+_rows|laplacian_eigenpairs)": "the maps' rows time it",
    r"estimators\.\w+\.(get_\w+|set_\w+|build_\w+|decode)": "it handles settings or one string",
    r"estimators\.\w+\.fit_(predict|transform)": "it is fit, and then predict or an attribute",
    r"estimators\.UMAP\.update": "aligned.py times the refit that it calls",
    r"estimators\.HDBSCAN\.(dbscan_clustering|weighted_\w+)": "it reads fitted arrays on the host",
    r"estimators\.GaussianMixture\.sample": "it calls gaussian_mixture.sample",
    r"estimators\.Isomap\.reconstruction_error": "it reads fitted arrays on the host",
}
USES = {
    *("transform", "inverse_transform", "predict", "predict_proba", "score", "score_samples"),
    *("log_density", "aic", "bic", "perplexity", "quantization_error", "topographic_error"),
    *("partial_fit", "kneighbors", "kneighbors_graph"),
    *("radius_neighbors", "radius_neighbors_graph"),
}
"""What takes a fitted model and rows."""

PEERS_NAME = {"log_density": "score_samples"}
NOTABLE_SECONDS = 0.01


def functions_of(module):
    names = getattr(jaxdr, module).__all__
    return [name for name in names if inspect.isroutine(getattr(getattr(jaxdr, module), name))]


def methods_of(estimator):
    members = inspect.getmembers_static(getattr(estimators, estimator), inspect.isroutine)
    return [name for name, _ in members if not name.startswith("_")]


def public_names():
    for name in dict.fromkeys([*jaxdr.__all__, "plot", "single_cell"]):
        if inspect.isfunction(getattr(jaxdr, name)):
            yield name
        elif inspect.ismodule(getattr(jaxdr, name)) and name != "estimators":
            yield from (f"{name}.{function}" for function in functions_of(name))
    for name in estimators.__all__:
        if inspect.isclass(getattr(estimators, name)):
            yield from (f"estimators.{name}.{method}" for method in methods_of(name))


def jobs_of(method):
    """The jobs of a method: through its estimator and its module, `fit` and then each use."""

    def data(x):
        return (x,) if method.target is None else (x, method.target(x))

    def ours(**settings):
        made = getattr(estimators, method.estimator)(**settings)
        return made.set_params(random_state=0) if "random_state" in made.get_params() else made

    def fitting(make, x):
        return lambda given=data(x): make(**method.settings).fit(*given)  # noqa: B008

    def function_fit(x):
        fit = getattr(jaxdr, method.module).fit
        return functools.partial(fit, *data(x), **method.arguments or {})

    def estimator_use(make, name, x):
        model = fitted(fitting, make, x)
        if not hasattr(model, name):
            return None
        if name == "inverse_transform" and not getattr(model, "fit_inverse_transform", True):
            model = make(**method.settings, fit_inverse_transform=True).fit(x)
        rows = model.transform(x) if name == "inverse_transform" else new_rows(x)
        given = data(x) if name == "score" else (rows,)
        return lambda: getattr(model, name)(*given)

    def function_use(name, x):
        module, model = getattr(jaxdr, method.module), fitted(function_fit, x)
        rows = module.transform(model, x) if name == "inverse_transform" else new_rows(x)
        return lambda: getattr(module, name)(model, rows)

    def peers_calls(name, x):
        if name == "fit":
            return [fitting(make, x) for make in method.peers]
        return [estimator_use(make, name, x) for make in method.peers]

    def theirs(name, x):
        """The same calls for the estimator and the module, so that they are timed once."""
        return peers.setdefault((name := PEERS_NAME.get(name, name), id(x)), peers_calls(name, x))

    peers = {}

    def through_estimator(name, x):
        return [
            fitting(ours, x) if name == "fit" else estimator_use(ours, name, x),
            *theirs(name, x),
        ]

    def through_module(name, x):
        return [function_fit(x) if name == "fit" else function_use(name, x), *theirs(name, x)]

    ways = [(f"estimators.{method.estimator}", methods_of(method.estimator), through_estimator)]
    ways += [(method.module, functions_of(method.module), through_module)] if method.module else []
    has_own_job = {name for names, remark, *_ in JOBS if not remark for name in names.split()}
    for prefix, names, calls in ways:
        for name in sorted({"fit", *USES} & set(names), key=lambda name: (name != "fit", name)):
            if f"{prefix}.{name}" not in has_own_job:
                yield f"{prefix}.{name}", "", method.inputs, functools.partial(calls, name)


def new_rows(x):
    """In another order, since a peer may know its training rows and return their result."""
    return np.ascontiguousarray(x[::-1]) if isinstance(x, np.ndarray) else x[::-1]


_FITTED, _PEERS_SECONDS = {}, weakref.WeakKeyDictionary()


def fitted(fit_of, *arguments):
    """The result of `fit_of(*arguments)()`, which the uses of one model share."""
    if (key := (fit_of, *map(id, arguments))) not in _FITTED:
        _FITTED[key] = fit_of(*arguments)()
    return _FITTED[key]


def warm_seconds(call):
    """After a first call, the median of as many as fit in half a second, and nine at most."""
    times = []
    time.sleep(0.03)  # the last contender's idle threads spin for a while
    while len(times) < 2 or (len(times) < 10 and sum(times[1:]) < 0.5):
        started = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def measured(calls, x):
    """jaxdr's seconds, and the fastest peer's or NaN. A peer may refuse the input."""
    ours, *peers = calls(x)
    seconds, times = warm_seconds(ours), []
    for call in filter(None, peers):
        with contextlib.suppress(TypeError, ValueError):
            if call not in _PEERS_SECONDS:
                _PEERS_SECONDS[call] = warm_seconds(call)
            times.append(_PEERS_SECONDS[call])
    return seconds, min(times, default=np.nan)


def line(name, seconds, theirs):
    versus = "| |" if np.isnan(theirs) else f"{1e3 * theirs:.3g} | {theirs / seconds:.2f} |"
    return f"| {name} | {1e3 * seconds:.3g} | {versus}"


def report(rows):
    print("| Call and input | jaxdr, ms | Fastest peer, ms | Ratio |\n|---|---|---|---|")
    for row in sorted(rows, key=lambda row: np.nan_to_num(row[2] / row[1], nan=np.inf)):
        print(line(*row))
    for title, least in {"All with a peer": 0, "Peer over 10 ms": NOTABLE_SECONDS}.items():
        if ratios := [theirs / seconds for _, seconds, theirs in rows if theirs > least]:
            mean, n_slow = statistics.geometric_mean(ratios), sum(each < 0.5 for each in ratios)
            print(f"\n{title}: {len(ratios)} rows, geometric mean {mean:.2f}, {n_slow} under 0.5.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--check", action="store_true", help="only look for names without a row")
    options, rows = parser.parse_args(), []
    jobs = [*(job for method in METHODS for job in jobs_of(method)), *JOBS]
    timed = {name for names, *_ in jobs for name in names.split()}
    excused = re.compile("|".join(REASONS)).fullmatch
    if missing := [name for name in public_names() if not (name in timed or excused(name))]:
        sys.exit(f"These have no row and no reason: {', '.join(missing)}")
    if options.check:
        return
    warnings.simplefilter("ignore")
    for names, remark, inputs, calls in jobs:
        for kind in inputs.split():
            if re.search(options.pattern, name := ", ".join(filter(None, [names, remark, kind]))):
                rows.append((name, *measured(calls, sweep_inputs.named(kind))))
                print(line(*rows[-1]), file=sys.stderr, flush=True)
    report(rows)


if __name__ == "__main__":
    main()
