"""The libraries that search in the benchmark's own process."""

import faiss
import numpy as np

from loadtest.search.contenders import Search
from loadtest.search.corpus import WIDTH, Corpus, Floats, Hits, K


def peers(corpus: Corpus) -> dict[str, Search]:
    """Both hold fp32, as BLAS and a flat index have no narrower type."""
    vectors = corpus.vectors.astype(np.float32)

    def with_numpy(queries: Floats) -> Hits:
        scores = queries @ vectors.T
        indices = np.argpartition(scores, -K)[:, -K:]
        best = np.take_along_axis(scores, indices, axis=1)
        order = np.argsort(-best)
        return np.take_along_axis(best, order, axis=1), np.take_along_axis(indices, order, axis=1)

    index = faiss.IndexFlatIP(WIDTH)
    index.add(vectors)
    return {"numpy": with_numpy, "faiss": lambda queries: index.search(queries, K)}
