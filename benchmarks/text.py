"""Counts, TF-IDF, sparse PCA, k-means, neighbours and LDA beside scikit-learn, tomotopy and gensim.

    python benchmarks/text.py --data FOLDER [--parts lda] [--corpora ap] [--topics 20]

FOLDER holds 20newsgroups.jsonl.gz (Lang 1995, in Rennie's split by date, without headers, quotes
and signatures; a line has `split`, `label` and `text`) and ap.npz (the Associated Press counts of
Blei's lda-c, as `scipy.sparse.save_npz` writes them, with their words in `vocab`).
"""

import argparse
import gzip
import json
import os
import warnings
from pathlib import Path

import jax
import numpy as np
import scipy.sparse as sp
from harness import race
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from jaxdr import neighbors
from jaxdr.clustering import kmeans
from jaxdr.embedding import pca
from jaxdr.text import corpus, lda, tfidf

KEY = jax.random.key(0)


def read_news(folder):
    with gzip.open(folder / "20newsgroups.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def counting(posts):
    texts, vectorizer = [post["text"] for post in posts], CountVectorizer()
    words, counts = race(
        "Counts of 20 Newsgroups",
        {
            "jaxdr": lambda: corpus.fit(texts),
            "scikit-learn": lambda: vectorizer.fit_transform(texts),
        },
        repeats=1,
    ).values()
    assert words.vocabulary == tuple(vectorizer.get_feature_names_out())
    assert (words.counts.to_scipy() != counts).nnz == 0
    ours, theirs = race(
        "TF-IDF of those counts",
        {
            "jaxdr": lambda: tfidf.fit(counts),
            "scikit-learn": lambda: TfidfTransformer().fit_transform(counts),
        },
    ).values()
    gap = abs(ours.weights.to_scipy() - theirs).max()
    assert gap < 1e-5
    print(f"\nThe {counts.shape} counts are equal, and TF-IDF differs by at most {gap:.1e}.")


def clustering(posts):
    words = corpus.fit((post["text"] for post in posts), min_df=2, stop_words="english")
    has_words = words.counts.to_scipy().sum(axis=1) > 0
    x = tfidf.fit(words.counts[has_words]).weights.to_scipy()
    labels = np.array([post["label"] for post in posts])[has_words]

    def score(_, members):
        members = np.asarray(members)
        sums = sp.csr_array((np.ones(len(members)), (members, np.arange(len(members))))) @ x
        cosine = sums.multiply(normalize(sums)).sum() / len(members)
        return {"mean cosine": cosine, "NMI": normalized_mutual_info_score(labels, members)}

    race(
        f"Cosine k-means of TF-IDF {x.shape}, k=20 (scikit-learn: Euclidean on the unit rows)",
        {
            "jaxdr": lambda: kmeans.fit(x, 20, key=KEY, metric="cosine", n_init=1).labels,
            "scikit-learn": lambda: KMeans(20, n_init=1, random_state=0).fit(x).labels_,
        },
        score,
    )
    race(
        f"PCA of TF-IDF {x.shape} to 100",
        {
            "jaxdr": lambda: pca.fit(x, 100).embedding,
            "scikit-learn": lambda: PCA(100, random_state=0).fit_transform(x),
        },
        lambda _, scores: {"variance": np.var(np.float64(scores), axis=0, ddof=1).sum()},
        repeats=1,
    )


def searching(posts):
    counts = corpus.fit(post["text"] for post in posts).counts
    x = tfidf.fit(counts[counts.to_scipy().sum(axis=1) > 0]).weights.to_scipy()
    peer = NearestNeighbors(n_neighbors=15, metric="cosine", n_jobs=-1)
    race(
        f"15 exact cosine neighbours of TF-IDF {x.shape}",
        {
            "jaxdr": lambda: neighbors.search(x, 15, metric="cosine").distances,
            "scikit-learn": lambda: peer.fit(x).kneighbors()[0],
        },
        lambda _, distances: {"mean distance": np.float64(distances).mean()},
        repeats=1,
    )


def training_and_test(name, folder):
    """Counts to learn from, counts to score on, and the words, all of which occur in the first."""
    rng = np.random.default_rng(0)
    if name == "news":
        posts = read_news(folder)
        train, test = ([p["text"] for p in posts if p["split"] == s] for s in ("train", "test"))
        words = corpus.fit(train, min_df=5, max_df=0.5, stop_words="english")
        test = corpus.transform(words, test)[rng.permutation(len(test))[:2000]]
        return words.counts.to_scipy().astype(int), test.to_scipy().astype(int), words.vocabulary
    counts = sp.csr_array(sp.load_npz(folder / "ap.npz")).astype(int)
    counts = counts[rng.permutation(counts.shape[0])]
    is_seen = counts[:2000].sum(axis=0) > 0
    vocabulary = np.load(folder / "ap.npz")["vocab"][is_seen]
    return counts[:2000][:, is_seen], counts[2000:][:, is_seen], tuple(vocabulary)


def completion_perplexity(topics, test):
    """Infer θ from a random half of each document, and score the rest. It sees only the topics."""
    seen = test.copy()
    seen.data = np.random.default_rng(0).binomial(test.data, 0.5)
    seen, hidden = seen.tocoo(), (test - seen).tocoo()
    beta = np.ascontiguousarray(normalize(np.float64(topics), "l1").T)
    theta, of_seen = np.ones((test.shape[0], len(topics))), beta[seen.col]
    for _ in range(25):
        ratios = seen.data / np.einsum("nk,nk->n", theta[seen.row], of_seen)
        theta = normalize(
            theta * (sp.coo_array((ratios, seen.coords), test.shape) @ beta) + 0.1, "l1"
        )
    likelihoods = np.einsum("nk,nk->n", theta[hidden.row], beta[hidden.col])
    return np.exp(-hidden.data @ np.log(likelihoods) / hidden.sum())


def mean_npmi(topics, counts):
    holds, scores = sp.csc_array(counts > 0).astype(float), []
    for words in np.argsort(-np.asarray(topics))[:, :10]:
        joint = (holds[:, words].T @ holds[:, words]).toarray() / counts.shape[0] + 1e-12
        npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
        scores.append(npmi[np.triu_indices(10, 1)].mean())
    return np.mean(scores)


def tomotopy_topics(counts, n_topics):
    import tomotopy

    model = tomotopy.LDAModel(k=n_topics, seed=0)
    for row in sp.csr_matrix(counts):
        if row.nnz:
            model.add_doc(np.repeat(row.indices, row.data).astype(str).tolist())
    model.train(1000, workers=len(os.sched_getaffinity(0)))
    topics = np.zeros((n_topics, counts.shape[1]))
    columns = np.array(list(model.used_vocabs), int)
    topics[:, columns] = [model.get_topic_word_dist(topic) for topic in range(n_topics)]
    return topics


def gensim_topics(counts, n_topics):
    from gensim.matutils import Sparse2Corpus
    from gensim.models import LdaModel

    documents = list(Sparse2Corpus(sp.csr_matrix(counts), documents_columns=False))
    names = {column: str(column) for column in range(counts.shape[1])}
    model = LdaModel(documents, n_topics, names, passes=5, eval_every=None, random_state=0)
    return model.get_topics()


def topic_models(name, train, test, vocabulary, n_topics):
    title = f"LDA of {name} {train.shape}, K={n_topics}"

    def score(_, topics):
        topics = getattr(topics, "topics", topics)
        return {"perplexity": completion_perplexity(topics, test), "NPMI": mean_npmi(topics, train)}

    def fit(**settings):
        return lda.fit(train, n_topics, key=KEY, **settings)

    results = race(
        f"{title}, to the default stop",
        {
            "jaxdr": fit,
            "tomotopy, 1,000 sweeps": lambda: tomotopy_topics(train, n_topics),
            "gensim, 5 passes": lambda: gensim_topics(train, n_topics),
            "scikit-learn": lambda: scikit_learn_topics(train, n_topics),
        },
        score,
        long=0,
    )
    target = completion_perplexity(results["scikit-learn"], test)

    def has_reached(state):
        topics = np.asarray(state.params.word_counts).T + 0.01
        return completion_perplexity(topics, test) <= target

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*before it converged")
        passes = int(fit(callback=has_reached).n_iter)
        race(
            f"{title}, to scikit-learn's final perplexity: set beside its time above",
            {f"jaxdr, {passes} passes": lambda: fit(max_iter=passes)},
            score,
        )
    print(f"\nThe first topics, after {results['jaxdr'].n_iter} passes:\n")
    for words in lda.top_words(results["jaxdr"], vocabulary)[:20]:
        print("   ", " ".join(words))


def scikit_learn_topics(counts, n_topics):
    return LatentDirichletAllocation(n_topics, random_state=0).fit(counts).components_


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = ["counts", "clusters", "neighbors", "lda"]
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--corpora", nargs="+", choices=["news", "ap"], default=["ap", "news"])
    parser.add_argument("--topics", nargs="+", type=int, default=[20, 100])
    options = parser.parse_args(argv)
    if "counts" in options.parts:
        counting(read_news(options.data))
    if "clusters" in options.parts:
        clustering(read_news(options.data))
    if "neighbors" in options.parts:
        searching(read_news(options.data))
    if "lda" in options.parts:
        for name in options.corpora:
            data = training_and_test(name, options.data)
            for n_topics in options.topics:
                topic_models(name, *data, n_topics)


if __name__ == "__main__":
    main()
