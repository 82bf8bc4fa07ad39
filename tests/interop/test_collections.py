"""Collections: clients, text in place of vectors, exactness, memory and bad input."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from numpy.testing import assert_allclose
from qdrant_client import models as m
from qdrant_client.http.exceptions import UnexpectedResponse

from loadtest.service import json_body, wait_until
from tests.interop import text_models as tiny
from tests.interop.client import Gemmd
from tests.interop.searching import POINTS, create, everything, ids, qdrant_of, refusal, upsert

TEXTS = ["the cat sat on the mat", "a dog ran", "the dog sat", "cat"]
QUERY = f"{POINTS}/query"


@pytest.fixture(scope="module")
def embedder(serve, tmp_path_factory):
    with serve(*tiny.one_of_each_kind(tmp_path_factory.mktemp("models"))) as gemmd:
        yield gemmd


def put(gemmd, vectors, first=0, payloads=None, expect=200):
    batch = {"ids": list(range(first, first + len(vectors))), "vectors": vectors.tolist()}
    return gemmd.call("PUT", POINTS, {"batch": {**batch, "payloads": payloads}}, expect)


def test_text_stands_for_vectors(embedder):
    vectors = tiny.unit(tiny.pooled(*TEXTS))
    documents = [m.Document(text=text, model="embedder") for text in TEXTS]
    given = [*documents[:3], vectors[3].tolist()]
    with qdrant_of(embedder, cloud_inference=True) as client:
        client.create_collection("texts", m.VectorParams(size=tiny.WIDTH, distance="Cosine"))
        client.upsert("texts", [m.PointStruct(id=n, vector=each) for n, each in enumerate(given)])
        stored = client.retrieve("texts", range(4), with_vectors=True)
        assert_allclose([point.vector for point in stored], vectors, atol=2e-5)
        batch = client.query_batch_points("texts", [m.QueryRequest(query=d) for d in documents])
        for document, vector, answer in zip(documents, vectors, batch, strict=True):
            assert (
                answer.points == client.query_points("texts", document, with_payload=False).points
            )
            scores = {point.id: point.score for point in answer.points}
            assert_allclose([scores[n] for n in range(4)], vectors @ vector, atol=2e-5)
    assert embedder.metric('gemmd_model_tokens_total{model="embedder"}') > 0


@pytest.mark.parametrize(
    ("size", "text", "complaint"),
    [
        (tiny.WIDTH, {"model": "nobody"}, "cannot be embedded"),
        (tiny.WIDTH, {"model": "reranker"}, "cannot be embedded"),
        (tiny.WIDTH, {"model": "embedder", "options": {"prompt_name": "x"}}, 'the prompt "x"'),
        (3, {"model": "embedder"}, f"would have {tiny.WIDTH} values"),
    ],
)
def test_a_text_that_cannot_be_embedded(embedder, size, text, complaint):
    embedder.call("DELETE", "/collections/c")
    create(embedder, size)
    points = [{"id": 1, "vector": [1] * size}, {"id": 7, "vector": {"text": "cat", **text}}]
    message = refusal(embedder, "PUT", POINTS, {"points": points})
    assert "(point 7)" in message and complaint in message
    assert ids(embedder) == []


def test_langchain(embedder):
    os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
    from langchain_core.embeddings import Embeddings
    from langchain_qdrant import QdrantVectorStore

    class Served(Embeddings):
        def embed_documents(self, texts):
            return tiny.unit(tiny.pooled(*(t if t in TEXTS else "cat" for t in texts))).tolist()

        def embed_query(self, text):
            return self.embed_documents([text])[0]

    def story(**place):
        kinds = [{"kind": "dog" if "dog" in text else "cat"} for text in TEXTS]
        store = QdrantVectorStore.from_texts(
            TEXTS, Served(), kinds, [1, 2, 3, 4], collection_name="langchain", **place
        )
        dogs = m.Filter(must=m.FieldCondition(key="metadata.kind", match=m.MatchValue(value="dog")))
        with closing(store.client):
            (added,) = store.add_texts(["a dog ran"])
            found = [store.get_by_ids([added])]
            store.delete([added, 4])
            found += [
                store.similarity_search("cat"),
                store.similarity_search("cat", filter=dogs),
                store.max_marginal_relevance_search("cat", k=2),
                store.as_retriever(search_kwargs={"k": 1}).invoke("the dog sat"),
            ]
        return [[(each.page_content, each.metadata.get("kind")) for each in one] for one in found]

    ours = story(url=f"http://127.0.0.1:{embedder.port}", check_compatibility=False)
    assert ours == story(location=":memory:")
    assert [len(found) for found in ours] == [1, 3, 2, 2, 1]


def test_a_collections_life(gemmd):
    half = m.VectorParams(size=2, distance="Euclid", datatype="float16", on_disk=True)
    with qdrant_of(gemmd) as client:
        assert client.create_collection("né 1", half, hnsw_config=m.HnswConfigDiff(m=8))
        with pytest.raises(UnexpectedResponse, match=r"(?s)409.*already exists"):
            client.create_collection("né 1", half)
        client.upload_collection("né 1", np.float32([[0.1, 0], [3, 4]]), [{"k": 1}, {}], [1, 2])
        client.create_payload_index("né 1", "k", "integer")
        info = client.get_collection("né 1")
        assert (info.points_count, info.payload_schema["k"].points) == (2, 1)
        assert info.config.params.vectors.datatype == "float16"
        found = client.query_points("né 1", [0, 0], search_params=m.SearchParams(hnsw_ef=9)).points
        assert [point.score for point in found] == pytest.approx([float(np.float16(0.1)), 5])
        assert [each.name for each in client.get_collections().collections] == ["né 1"]
        assert gemmd.metric('gemmd_collection_points{collection="né 1"}') == 2
        assert gemmd.metric('gemmd_collection_memory_bytes{collection="né 1"}') == 8
        assert client.delete_collection("né 1") and not client.delete_collection("né 1")
        assert not client.collection_exists("né 1")
        with pytest.raises(UnexpectedResponse, match=r"(?s)404.*not found"):
            client.count("né 1")
    assert "né" not in gemmd.send("GET", "/metrics").body.decode()


def test_a_payload_comes_back_as_it_was_sent(start, store):
    gemmd = start(*store)
    name = "x'); DROP TABLE gemmd_points;--".replace(" ", "%20")
    create(gemmd, name=name)
    payload = '{"big":123456789012345678901234567890,"x":1.10,"s":"\\u0000\\"é😀","e":{}}'
    body = (
        f'\ufeff{{"points": [\r\n{{"id": "{"AB" * 16}", "vector": [1, 2], "payload": {payload}}}]}}'
    )
    gemmd.send("PUT", f"/collections/{name}/points", body.encode())
    other = start(*store, "--read-only")
    answer = other.send("POST", f"/collections/{name}/points/scroll", b"{}").body.decode()
    assert f'{{"id":"abababab-abab-abab-abab-abababababab","payload":{payload}}}' in answer


@pytest.mark.parametrize("datatype", ["float32", "float16"])
@pytest.mark.parametrize("distance", ["Cosine", "Dot", "Euclid"])
def test_the_sketch_changes_no_bit_of_an_answer(gemmd, distance, datatype):
    random = np.random.default_rng(1)
    vectors = random.normal(size=(9, 24)).repeat(400, 0) + 0.01 * random.normal(size=(3600, 24))
    create(gemmd, 24, distance, datatype=datatype)
    put(gemmd, vectors.round(4), payloads=[{"n": n % 7} for n in range(len(vectors))])
    gemmd.call("PUT", "/collections/c/index", {"field_name": "n", "field_schema": "integer"})
    gemmd.call("POST", f"{POINTS}/delete", {"points": list(range(0, 3600, 3))})
    stored = everything(gemmd)
    filters = [None, *({"must": {"key": "n", "range": {"lte": n}}} for n in range(7))]
    searches = [
        {"query": query.tolist(), "filter": each, "limit": 30}
        for query, each in zip(vectors[::450], filters, strict=True)
    ]
    full = [{**each, "params": {"quantization": {"ignore": True}}} for each in searches]
    batch = gemmd.call("POST", f"{QUERY}/batch", {"searches": searches})["result"]
    assert batch == [gemmd.call("POST", QUERY, each)["result"] for each in full]
    rows, query = np.array([point["vector"] for point in stored]), vectors[0]
    scores = {
        "Cosine": -np.sort(-rows @ tiny.unit(query)),
        "Dot": -np.sort(-rows @ query),
        "Euclid": np.sort(np.linalg.norm(rows - query, axis=1)),
    }[distance]
    assert_allclose([point["score"] for point in batch[0]["points"]], scores[:30], rtol=1e-4)


def test_a_batch_shares_only_the_filters_that_are_alike(gemmd):
    create(gemmd, 2, "Dot")
    payloads = [{"a": n % 2, "b": n % 3} for n in range(12)]
    put(gemmd, np.arange(24.0).reshape(12, 2), payloads=payloads)
    a0, a1, b1 = ({"key": k, "match": {"value": v}} for k, v in [("a", 0), ("a", 1), ("b", 1)])
    filters = [{"must": part} for part in (a0, a0, a1, b1, [b1, a1], [b1, a0], a0)]
    filters += [{"must_not": a0}, None, None]
    filters += [{"must": {"has_id": chosen}} for chosen in ([1, 2], [1, 2], [1, 3], [1])]
    searches = [{"query": [1, 1], "filter": each} for each in filters]
    batch = gemmd.call("POST", f"{QUERY}/batch", {"searches": searches})["result"]
    assert batch == [gemmd.call("POST", QUERY, each)["result"] for each in searches]


def test_float16_rounds_as_numpy_does(gemmd):
    halves = np.arange(0x7BFF, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    vectors = np.stack([halves[1:], ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9)])
    vectors[0, :2] = 65519, -1e-30
    create(gemmd, len(ties), datatype="float16")
    put(gemmd, vectors)
    stored = np.float32([point["vector"] for point in everything(gemmd)])
    assert np.array_equal(stored, vectors.astype(np.float16))


def test_a_query_sees_a_write_wholly_or_not_at_all(start):
    gemmd = start("--io-threads", "2")
    create(gemmd)
    upsert(gemmd, *range(1500), turn=0)

    def watch(parity):
        wanted = {"must": {"has_id": list(range(parity, 1500, 2))}}
        body = {"query": [1, 0], "limit": 2000, "with_payload": True, "filter": wanted}
        with closing(Gemmd(gemmd.port)) as client:
            while True:
                points = client.call("POST", QUERY, body)["result"]["points"]
                assert [point["id"] for point in points] == wanted["must"]["has_id"][::-1]
                (turn,) = {point["payload"]["turn"] for point in points}
                if turn == 30:
                    return

    with ThreadPoolExecutor() as pool:
        watchers = [pool.submit(watch, n % 2) for n in range(4)]
        for turn in range(1, 31):
            upsert(gemmd, *range(1500), turn=turn)
        for watcher in watchers:
            watcher.result()


def test_deleted_points_give_back_memory_and_disk(start, tmp_path):
    gemmd = start("--data-dir", str(tmp_path))
    create(gemmd, 128)
    put(gemmd, np.ones((8000, 128), int))
    file = tmp_path / "collections.sqlite"
    memory, disk = gemmd.metric("gemmd_memory_bytes"), file.stat().st_size
    gemmd.call("POST", f"{POINTS}/delete", {"points": [n for n in range(8000) if n % 20]})
    wait_until(lambda: gemmd.metric("gemmd_memory_bytes") < memory - 8000 * 128 * 4 / 2, "memory")
    assert file.stat().st_size < disk / 2
    assert ids(gemmd) == list(range(0, 8000, 20))


def test_full_memory_refuses_points_and_loses_none(start, store):
    gemmd = start("--max-memory", "32M", *store)
    create(gemmd, 1024)
    batch, count = {"vectors": [[1] * 1024] * 200}, 0
    for _ in range(100):
        body = json_body({"batch": {**batch, "ids": list(range(count, count + 200))}})
        if (status := gemmd.send("PUT", POINTS, body, None).status) != 200:
            break
        count += 200
    assert status == 507
    assert gemmd.call("POST", f"{POINTS}/count", {})["result"] == {"count": count}
    assert len(gemmd.call("POST", QUERY, {"query": [1] * 1024})["result"]["points"]) == 10
    gemmd.call("POST", f"{POINTS}/delete", {"points": list(range(count // 2))})
    gemmd.send("PUT", POINTS, body)


def test_roles_and_read_only(start, tmp_path):
    (tmp_path / "keys").write_text("the-key-of-an-admin\nthe-key-of-a-reader app run\n")
    gemmd = start("--api-key-file", str(tmp_path / "keys"))
    body = json_body({"vectors": {"size": 2, "distance": "Dot"}})
    for key, status in (("", 401), ("the-key-of-a-reader", 403), ("the-key-of-an-admin", 200)):
        gemmd.send("PUT", "/collections/c", body, status, {"api-key": key})
    reader = {"api-key": "the-key-of-a-reader"}
    gemmd.send("POST", QUERY, b'{"query": [1, 2]}', 200, reader)
    gemmd.send("POST", f"{POINTS}/delete", b'{"points": [1]}', 403, reader)
    assert "--read-only" in refusal(start("--read-only"), "PUT", "/collections/c", body, 403)


@pytest.fixture(scope="module")
def target(serve, tmp_path_factory):
    """For requests that must change nothing."""
    with serve("--data-dir", str(tmp_path_factory.mktemp("data"))) as gemmd:
        create(gemmd, datatype="float16")
        upsert(gemmd, 1, 2, text="x" * 600_000)
        yield gemmd


@pytest.fixture
def unchanged(target):
    before = everything(target)
    yield target
    assert everything(target) == before


DEEP = '{"a":' * 500 + "1" + "}" * 500


@pytest.mark.parametrize(
    ("point", "status", "complaint"),
    [
        ('"id": 9, "vector": [1]', 400, "points[1].vector (point 9) has 1 values"),
        ('"id": 9, "vector": [1, NaN]', 400, "points[1].vector[1] (point 9) must be a finite"),
        ('"id": 9, "vector": [1, null]', 400, "points[1].vector[1] (point 9) must be a finite"),
        ('"id": 9, "vector": [1, 1e39]', 400, "points[1].vector[1] (point 9) must be a finite"),
        ('"id": 9, "vector": [1, 1e5]', 400, "(point 9) holds 100000, but float16"),
        ('"id": 9, "vector": [[1, 2]]', 400, "(point 9) is a list of lists"),
        ('"id": 9, "vector": {"x": [1, 2]}', 400, '(point 9) is for the vector named "x"'),
        ('"id": 9, "vector": {"indices": [1], "values": [2]}', 400, "(point 9) is sparse"),
        ('"id": 9', 400, "points[1].vector is required"),
        ('"id": -1, "vector": [1, 2]', 400, "points[1].id must be an unsigned"),
        ('"id": 1.0, "vector": [1, 2]', 400, "points[1].id must be an unsigned"),
        ('"id": "9", "vector": [1, 2]', 400, "points[1].id must be an unsigned"),
        (f'"id": {2**64}, "vector": [1, 2]', 400, "points[1].id must be an unsigned"),
        ('"id": 9, "vector": [1, 2], "paylod": {}', 400, 'the nearest is "payload"'),
        ('"id": 9, "vector": [1, 2], "payload": []', 400, "(point 9) must be an object"),
        ('"id": 9, "vector": [1, 2], "payload": {"a": NaN}', 400, "(point 9) holds NaN"),
        ('"id": 9, "vector": [1, 2], "payload": {"a": 1, "a": 2}', 400, 'the key "a" twice'),
        (f'"id": 9, "vector": [1, 2], "payload": {DEEP}', 400, "points[1].payload.a"),
        (f'"id": 9, "vector": [1, 2], "payload": {{"a": "{"x" * 2**20}"}}', 413, "(point 9) has"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_point_refuses_its_request(unchanged, point, status, complaint):
    body = f'{{"points": [{{"id": 1, "vector": [5, 5]}}, {{{point}}}]}}'
    assert complaint in refusal(unchanged, "PUT", POINTS, body.encode(), status)


def must(**condition):
    return {"filter": {"must": [condition]}}


@pytest.mark.parametrize(
    ("route", "body", "status", "complaint"),
    [
        ("delete", must(key="a", geo_radius={"radius": 1}), 400, "geo_radius is a part of Qdrant"),
        ("delete", must(key="a", match={"text": "x"}), 400, "match.text is a part of Qdrant"),
        ("delete", must(key="a", match={"value": 1.5}), 400, "for others use range"),
        ("delete", must(key="a", range={"gt": "2024-01-01"}), 400, "must be a number"),
        ("delete", must(key="a..b", match={"value": 1}), 400, "must be a key"),
        ("delete", must(key="a"), 400, "exactly one of match and range"),
        ("delete", must(key=None, match=None), 400, "filter.must[0] has only nulls"),
        ("delete", must(has_id=None), 400, "filter.must[0] has only nulls"),
        ("delete", {"filter": {"musts": []}}, 400, 'the nearest is "must"'),
        ("delete", {"filter": {"must": [{"has_id": [1]}] * 1025}}, 400, "limit of 1024"),
        ("delete", {}, 400, "exactly one of points and filter"),
        ("delete", {"points": [1, None]}, 400, "points[1] must be"),
        ("payload", {"points": [1, 3], "payload": {"a": 1}}, 404, "the point 3 is not found"),
        ("payload", {"points": [1], "payload": {"a": "x" * 600_000}}, 413, "point 1 would be"),
        ("query", {"query": [1, 2, 3]}, 400, "query has 3 values"),
        ("query", {"query": [1, 2], "limit": 0}, 400, "limit must be"),
        ("query", {"query": [1, 2], "prefetch": {"limit": 1}}, 400, "prefetch is a part of"),
        ("query", {"query": {"fusion": "rrf"}}, 400, "fusion is a part of"),
        ("query?min_operation=x", {"query": [1, 2]}, 400, "must be a whole number"),
        (f"query?min_operation={2**62}", {"query": [1, 2]}, 412, "last operation"),
        ("query/batch", {"searches": [{"query": [1, 2]}, {"query": []}]}, 400, "searches[1]"),
        ("scroll", {"order_by": "a"}, 400, "order_by is a part of"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_a_bad_request(unchanged, route, body, status, complaint):
    assert complaint in refusal(unchanged, "POST", f"{POINTS}/{route}", body, status)


@pytest.mark.parametrize(
    ("name", "vectors", "complaint"),
    [
        ("d", {"size": 0, "distance": "Dot"}, "vectors.size must be"),
        ("d", {"size": 2, "distance": "Manhattan"}, "Cosine, Dot, Euclid"),
        ("d", {"size": 2, "distance": "Dot", "datatype": "uint8"}, "float32, float16"),
        ("d", {"a": {}, "b": {}}, "names 2 vectors"),
        ("a%22b", {"size": 2, "distance": "Dot"}, "cannot be named"),
        ("a" * 256, {"size": 2, "distance": "Dot"}, "cannot be named"),
    ],
    ids=lambda value: json.dumps(value)[:40],
)
def test_a_bad_collection(target, name, vectors, complaint):
    assert complaint in refusal(target, "PUT", f"/collections/{name}", {"vectors": vectors})
    assert target.call("GET", "/collections")["result"] == {"collections": [{"name": "c"}]}
