"""A collection, and a lean client for it: JSON by orjson, on keep-alive connections."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from loadtest.search.corpus import WIDTH, Floats, Halves, Hits, K
from loadtest.service import Client

BATCH_POINTS = 1000
UPLOADERS = 2


def call(client: Client, method: str, path: str, document: object) -> Any:
    body = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    return orjson.loads(client.send(method, f"/collections/{path}", body).body)["result"]


def percentiles(rows: int) -> NDArray[np.int64]:
    """The indexed field of each point: from 0 to 99, at random."""
    return np.random.default_rng(0).integers(0, 100, rows)


def load(port: int, name: str, vectors: Halves, datatype: str) -> None:
    """Creates the collection and fills it. A point's id is its row."""
    field = percentiles(len(vectors))

    def upload(first_batch: int) -> None:
        with closing(Client(port)) as client:
            for at in range(first_batch * BATCH_POINTS, len(vectors), UPLOADERS * BATCH_POINTS):
                part = slice(at, min(at + BATCH_POINTS, len(vectors)))
                batch = {
                    "ids": np.arange(part.start, part.stop),
                    "vectors": vectors[part].astype(np.float32),
                    "payloads": [{"percentile": value} for value in field[part].tolist()],
                }
                call(client, "PUT", f"{name}/points", {"batch": batch})

    with closing(Client(port)) as client:
        form = {"size": WIDTH, "distance": "Dot", "datatype": datatype}
        call(client, "PUT", name, {"vectors": form})
        index = {"field_name": "percentile", "field_schema": "integer"}
        call(client, "PUT", f"{name}/index", index)
    with ThreadPoolExecutor(UPLOADERS) as pool:
        list(pool.map(upload, range(UPLOADERS)))


def search(client: Client, name: str, queries: Floats, percent: int = 100) -> Hits:
    """Among that share of the points."""
    condition = {"key": "percentile", "range": {"lt": percent}}
    options = {"limit": K, "filter": {"must": [condition]} if percent < 100 else None}
    searches = [{"query": query, **options} for query in queries]
    answers = call(client, "POST", f"{name}/points/query/batch", {"searches": searches})
    return (
        np.array([[hit["score"] for hit in each["points"]] for each in answers], np.float32),
        np.array([[hit["id"] for hit in each["points"]] for each in answers]),
    )
