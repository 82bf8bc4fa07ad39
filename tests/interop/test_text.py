"""The text routes give what BERT in numpy gives, each in its dialect."""

import base64
import gzip
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
import tritonclient.http as triton
from numpy.testing import assert_allclose

from loadtest.service import HOST, JSON_LENGTH, json_body, wait_until
from tests.interop import text_models as tiny
from tests.interop.client import Gemmd
from tests.interop.text_models import LABELS, LIMIT, WIDTH, logits, pooled, softmax, unit

TEXTS = ["the cat sat on the mat", "a dog ran", "", "cat"]
LONG = "cat " * LIMIT + "dog"
CUT = "X-Truncated-Inputs"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tiny.one_of_each_kind(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def server(serve, models):
    with serve(*models, f"{models[0]}?token_input=true".replace("=", "=ids=", 1)) as gemmd:
        yield gemmd


@pytest.fixture(scope="module")
def only(serve, models):
    """With one model of each kind, so that requests need name none."""
    with serve(*models) as gemmd:
        yield gemmd


def assert_close(found, expected):
    assert_allclose(found, expected, atol=2e-5)


def embed(gemmd, inputs, **fields):
    return np.float32(gemmd.call("POST", "/embed", {"inputs": inputs, **fields}))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_openai_embeddings(only):
    answer = only.call("POST", "/v1/embeddings", {"input": TEXTS, "user": "someone"})
    data = answer.pop("data")
    usage = {"prompt_tokens": 18, "total_tokens": 18}
    assert answer == {"object": "list", "model": "embedder", "usage": usage}
    assert [(each["object"], each["index"]) for each in data] == [
        ("embedding", i) for i in range(4)
    ]
    assert_close([each["embedding"] for each in data], unit(pooled(*TEXTS)))
    request = {"input": TEXTS[1], "model": "embedder", "encoding_format": "base64"}
    (one,) = only.call("POST", "/v1/embeddings", request)["data"]
    assert base64.b64decode(one["embedding"]) == np.float32(data[1]["embedding"]).tobytes()


def test_the_options_of_an_embedding(only):
    assert_close(embed(only, TEXTS, normalize=False), pooled(*TEXTS))
    assert_close(embed(only, TEXTS, dimensions=5), unit(pooled(*TEXTS)[:, :5]))
    assert_close(embed(only, "cat", prompt_name="query"), unit(pooled("query : cat")))
    assert_close(embed(only, "cat", parameters={"normalize": False}), pooled("cat"))
    assert_close(embed(only, " C\u00c0T\u0000\n", truncate=None), unit(pooled("cat")))


def test_long_texts_are_cut_and_counted(start, models):
    gemmd = start(models[0])
    series = ("rows", "tokens", "truncated")

    def counts():
        return [gemmd.metric(f'gemmd_model_{name}_total{{model="embedder"}}') for name in series]

    assert counts() == [0, 0, 0]
    answer = gemmd.send("POST", "/v1/embeddings", json_body({"input": [LONG, "cat", LONG]}))
    assert (answer.headers[CUT], answer.json()["usage"]["prompt_tokens"]) == ("2", 2 * LIMIT + 3)
    assert "compute;dur=" in answer.headers["Server-Timing"]
    assert counts() == [3, 2 * LIMIT + 3, 2]
    assert_close(embed(gemmd, LONG), unit(pooled("cat " * (LIMIT - 2))))
    left = embed(gemmd, LONG, truncation_direction="Left")
    assert_close(left, unit(pooled("cat " * (LIMIT - 3) + "dog")))


@pytest.mark.parametrize("path", ["/v1/rerank", "/v2/rerank", "/rerank", "/"])
def test_reranking_as_cohere(only, path):
    documents = [*TEXTS[:2], {"text": TEXTS[3], "title": "passed over"}]
    request = {"query": "a cat", "documents": documents, "top_n": 2, "return_documents": True}
    texts = [*TEXTS[:2], TEXTS[3]]
    scores = [sigmoid(logits("a cat", text)[0]) for text in texts]
    assert only.call("POST", path, request)["results"] == [
        {
            "index": i,
            "relevance_score": pytest.approx(scores[i], abs=1e-5),
            "document": {"text": texts[i]},
        }
        for i in np.argsort(scores)[::-1][:2]
    ]


@pytest.mark.parametrize("path", ["/rerank", "/"])
def test_reranking_as_tei(only, path):
    request = {"query": "a cat", "texts": TEXTS, "raw_scores": True, "return_text": True}
    scores = [logits("a cat", text)[0] for text in TEXTS]
    assert only.call("POST", path, request) == [
        {"index": i, "score": pytest.approx(scores[i], abs=2e-5), "text": TEXTS[i]}
        for i in np.argsort(scores)[::-1]
    ]


def test_a_document_can_be_cut_first(only):
    request = {"query": "a", "documents": [TEXTS[0]], "max_tokens_per_doc": 2, "raw_scores": True}
    (result,) = only.call("POST", "/v2/rerank", request)["results"]
    assert_close(result["relevance_score"], logits("a", "the cat")[0])


def test_classification(only):
    def ranked(*texts, function=softmax):
        scores = function(logits(*texts, labels=len(LABELS)))
        return [
            {"label": LABELS[i], "score": pytest.approx(scores[i], abs=2e-5)}
            for i in np.argsort(scores)[::-1]
        ]

    def predict(inputs, path="/predict", **fields):
        return only.call("POST", f"{path}?model=classifier", {"inputs": inputs, **fields})

    assert predict("a cat") == predict("a cat", "/") == ranked("a cat")
    assert only.call("POST", "/predict", {"inputs": "a cat"}) == ranked("a cat")
    assert predict(["a cat", "dog"]) == ranked("a cat", "dog")
    assert predict([["a cat"], ["a", "dog"]]) == [ranked("a cat"), ranked("a", "dog")]
    assert predict("a cat", raw_scores=True) == ranked("a cat", function=np.array)
    hosted = predict(["a cat", "dog"], parameters={"top_k": 1, "function_to_apply": "sigmoid"})
    assert hosted == [ranked(text, function=sigmoid)[:1] for text in ("a cat", "dog")]


def test_similarity(only):
    request = {"inputs": {"source_sentence": "a cat", "sentences": TEXTS}}
    expected = unit(pooled(*TEXTS)) @ unit(pooled("a cat"))[0]
    assert_close(only.call("POST", "/similarity", request), expected)
    assert_close(only.call("POST", "/", request), expected)


def test_tokens(only):
    def tokens(text, **fields):
        (row,) = only.call("POST", "/tokenize", {"inputs": text, "model": "embedder", **fields})
        return [
            (tiny.WORDS[each["id"]], each["text"], each["special"], each["start"], each["stop"])
            for each in row
        ]

    assert tokens("C\u00e0t  dogs") == [
        ("[CLS]", "[CLS]", True, None, None),
        ("cat", "C\u00e0t", False, 0, 4),
        ("dog", "dog", False, 6, 9),
        ("##s", "s", False, 9, 10),
        ("[SEP]", "[SEP]", True, None, None),
    ]
    prompted = tokens("cat", prompt_name="query", add_special_tokens=False)
    assert [each[1:4:2] for each in prompted] == [("query", 0), (":", 5), ("cat", 7)]
    assert len(tokens(LONG)) == LIMIT + 3


def test_token_ids(server):
    ids = tiny.ids_of("[CLS] a cat [SEP]")
    assert (embed(server, [ids, "a cat"], model="ids") == embed(server, ids, model="ids")).all()
    for bad in (len(tiny.WORDS), -1, 1.5, "cat"):
        refusal = server.call("POST", "/embed", {"inputs": [2, bad], "model": "ids"}, expect=400)
        assert f"token ids from 0 to {len(tiny.WORDS) - 1}" in refusal["error"]


def test_descriptions(only):
    listing = only.call("GET", "/v1/models")
    assert listing["object"] == "list"
    assert [each["id"] for each in listing["data"]] == ["classifier", "embedder", "reranker"]
    info = only.call("GET", "/info?model=embedder")
    assert info["model_type"] == {"embedding": {"pooling": "mean"}}
    assert (info["max_input_length"], info["max_client_batch_size"]) == (LIMIT, 2048)
    labels = only.call("GET", "/info?model=classifier")["model_type"]["classifier"]
    assert list(labels["label2id"]) == list(labels["id2label"].values()) == LABELS
    assert only.call("GET", "/v1/models/embedder/plan")["stages"]
    only.send("GET", "/health")
    metadata = only.call("GET", "/v2/models/embedder")
    assert metadata["inputs"] == [{"name": "text", "datatype": "BYTES", "shape": [-1]}]
    assert metadata["outputs"] == [{"name": "embedding", "datatype": "FP32", "shape": [-1, WIDTH]}]


@pytest.mark.parametrize("binary_data", [False, True])
def test_kserve(only, binary_data):
    def infer(model, output, texts):
        texts = np.array(texts, object)
        text = triton.InferInput("text", texts.shape, "BYTES")
        with closing(triton.InferenceServerClient(f"{HOST}:{only.port}")) as client:
            return client.infer(model, [text.set_data_from_numpy(texts, binary_data)]).as_numpy(
                output
            )

    expected = embed(only, TEXTS, normalize=False)
    assert (infer("embedder", "embedding", TEXTS) == expected).all()
    assert (infer("embedder", "embedding", [[text] for text in TEXTS]) == expected).all()
    pairs = [["a cat", text] for text in TEXTS]
    assert_close(infer("reranker", "logits", pairs), [logits(*pair) for pair in pairs])
    assert_close(infer("classifier", "logits", TEXTS), [logits(text, labels=3) for text in TEXTS])


def test_kserve_takes_rows_and_counts_what_it_cuts(only):
    text = {"name": "text", "datatype": "BYTES", "shape": [1, 2], "data": [["a", LONG]]}
    answer = only.send("POST", "/v2/models/reranker/infer", json_body({"inputs": [text]}))
    assert answer.headers[CUT] == "1"
    assert_close(answer.json()["outputs"][0]["data"], logits("a", "cat " * (LIMIT - 4)))


@pytest.mark.parametrize(
    ("model", "changes", "tail", "cause"),
    [
        ("embedder", {"datatype": "FP32"}, None, "as BYTES"),
        ("embedder", {"shape": [1, 2]}, None, "[N] texts"),
        ("reranker", {}, None, "[N,2]"),
        ("embedder", {"shape": [0], "data": []}, None, "from 1 to 2048"),
        ("embedder", {"data": ["a"]}, None, "the 2 strings"),
        ("embedder", {"data": ["a", "a", "a"]}, None, "the 2 strings"),
        ("embedder", {"data": ["a", 1]}, None, "data[1] must be a string"),
        ("embedder", {}, b"\1\0\0\0a", "the 2 strings"),
        ("embedder", {}, b"\1\0\0\0a\2\0\0\0a", "ends within a string"),
        ("embedder", {}, b"\1\0\0\0a\1\0", "ends within a string"),
        ("embedder", {}, b"\1\0\0\0a\1\0\0\0\xff", "UTF-8"),
    ],
)
def test_kserve_refuses(only, model, changes, tail, cause):
    text = {"name": "text", "datatype": "BYTES", "shape": [2], "data": ["a", "a"], **changes}
    if tail:
        text |= {"data": None, "parameters": {"binary_data_size": len(tail)}}
    head = json_body({"inputs": [text]})
    headers = {JSON_LENGTH: str(len(head))} if tail else {}
    answer = only.send("POST", f"/v2/models/{model}/infer", head + (tail or b""), 400, headers)
    assert cause in answer.json()["error"]


def message_of(path, answer):
    """Checks that an error has the shape of the route's dialect."""
    if path == "/v1/embeddings":
        assert answer["error"].keys() == {"message", "type", "param", "code"}
        return answer["error"]["message"]
    if path.endswith(("1/rerank", "2/rerank")):
        assert answer["message"] == answer["detail"]
        return answer["message"]
    assert answer["error_type"] == "Validation"
    return answer["error"]


OPENAI, COHERE = "/v1/embeddings", "/v2/rerank"


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        (OPENAI, b'{"input": "caf\xe9"}', 400, "not UTF-8"),
        (OPENAI, b'{"input": ["\\ud83d"]}', 400, "half a surrogate pair"),
        (OPENAI, b"", 400, "empty"),
        (OPENAI, ["a"], 400, "an object"),
        (OPENAI, {}, 400, "input is required"),
        (OPENAI, {"input": []}, 400, "empty list"),
        (OPENAI, {"input": ["a", None]}, 400, "input[1] must be a string"),
        (OPENAI, {"input": ["a", {"text": "a"}]}, 400, "input[1] must be a string"),
        (OPENAI, {"input": 5}, 400, "must be a string"),
        (OPENAI, {"input": [[1, 2]]}, 400, "check_embedding_ctx_length=False"),
        (OPENAI, {"input": ["a"] * 2049}, 413, "the limit is 2048"),
        (OPENAI, {"input": ["a", "a" * (2**20 + 1)]}, 413, "input[1] has more than 1048576"),
        (OPENAI, {"input": "a", "dimensions": WIDTH + 1}, 400, "dimensions"),
        (OPENAI, {"input": "a", "dimension": 2}, 400, 'the nearest is "dimensions"'),
        (OPENAI, {"input": "a", "encoding_format": "int8"}, 400, "float, base64"),
        (OPENAI, {"input": "a", "model": "text-embedding-3-small"}, 404, "use one of embedder"),
        (OPENAI, {"input": "a", "model": "reranker"}, 400, "is a reranker"),
        (COHERE, {"query": "a", "documents": []}, 400, "empty list"),
        (COHERE, {"documents": ["a"]}, 400, "query is required"),
        (COHERE, {"query": "a", "documents": [{"body": "a"}]}, 400, "documents[0].text"),
        (COHERE, {"query": "a", "documents": ["a"], "top_n": 0}, 400, "top_n"),
        (COHERE, {"query": "a", "documents": ["a"], "model": "embedder"}, 400, "/v1/embeddings"),
        ("/embed", {"inputs": ["a", LONG], "truncate": False}, 413, "inputs[1]: it has more"),
        ("/embed", {"inputs": "a", "prompt_name": "passage"}, 400, "prompts are: query"),
        ("/embed", {"inputs": "a", "normalize": "yes"}, 400, "true or false"),
        ("/tokenize", {"inputs": "a"}, 400, "use one of classifier, embedder, reranker"),
        ("/predict", {"inputs": ["a"] * 3, "model": "classifier"}, 400, "write a batch as"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_is_named_in_the_dialect(only, path, body, status, cause):
    answer = only.send("POST", path, body if isinstance(body, bytes) else json_body(body), status)
    assert cause in message_of(path, answer.json())


def test_other_kinds_of_model_are_told_apart(gemmd, only):
    assert "--model" in gemmd.call("POST", "/embed", {"inputs": "a"}, expect=404)["error"]
    gemmd.call("PUT", "/v1/models/m", {"steps": []})
    assert "/v1/run" in gemmd.call("POST", "/embed", {"inputs": "a", "model": "m"}, 400)["error"]
    assert "takes text" in only.call("POST", "/v1/run", {"model": "embedder", "x": 1}, 400)["error"]


def test_the_largest_requests(only):
    texts = [f"{text} {'.' * 100}" for text in TEXTS] * 512
    body = gzip.compress(b"\xef\xbb\xbf" + json_body({"inputs": texts}))
    vectors = only.send("POST", "/embed", body, headers={"Content-Encoding": "gzip"}).json()
    assert (np.float32(vectors) == np.tile(embed(only, texts[:4]), (512, 1))).all()
    assert (embed(only, "cat " * 2**18) == embed(only, LONG)).all()
    documents = [{"text": text} for text in texts]
    ranking = only.call("POST", COHERE, {"query": "a", "documents": documents})["results"]
    assert sorted(each["index"] for each in ranking) == list(range(2048))


@pytest.mark.parametrize(
    "options", ["", "?to=bf16", "?quantize=int8&precision=int8", "?quantize=uint4&block=16"]
)
def test_a_text_has_the_same_bits_in_any_batch(start, models, options):
    rng = random.Random(1)
    texts = [" ".join(rng.choices(tiny.WORDS[5:15], k=rng.randrange(LIMIT - 1))) for _ in range(90)]
    flags = [models[0] + options, "--device=cpu"]
    lonely = start(*flags, "--threads=1")
    alone = np.vstack([embed(lonely, text) for text in texts])
    assert (alone[:9] * unit(pooled(*texts[:9]))).sum(1).min() > 0.98
    assert (embed(lonely, texts) == alone).all()
    busy = start(*flags, "--threads=3", "--max-batch-tokens=100", "--batch-delay-us=20000")

    def ask(part):
        with closing(Gemmd(busy.port)) as client:
            return embed(client, part)

    parts = [texts[:60], *(texts[at : at + 2] for at in range(60, 90, 2))]
    with ThreadPoolExecutor(len(parts)) as pool:
        assert (np.vstack(list(pool.map(ask, parts))) == alone).all()


def test_waiting_requests_share_a_batch_of_so_many_tokens(start, models):
    gemmd = start(models[0], "--max-batch-tokens=12", "--batch-delay-us=60000000")
    before = gemmd.metric("gemmd_batch_rows_count")

    def ask(text):
        with closing(Gemmd(gemmd.port)) as client:
            return embed(client, text)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(ask, ["cat", "a dog ran", "a cat"]))
    assert gemmd.metric("gemmd_batch_rows_count") == before + 1


def test_a_query_passes_a_bulk_request_which_stops_when_its_client_leaves(start, tmp_path):
    slow = tiny.write(tmp_path / "slow", tiny.files(num_hidden_layers=100))
    gemmd = start("--model", slow, "--isa=scalar", "--threads=1", "--device=cpu")
    alone = embed(gemmd, "cat")
    with closing(HTTPConnection(HOST, gemmd.port)) as bulk:
        bulk.request("POST", "/embed", json_body({"inputs": [LONG] * 2048}))
        wait_until(lambda: gemmd.metric("gemmd_batch_rows_count") > 1, "the bulk request")
        assert (embed(gemmd, "cat") == alone).all()
    wait_until(lambda: gemmd.metric("gemmd_queue_depth") == 0, "its end")
    assert gemmd.metric('gemmd_model_rows_total{model="slow"}') == 2
    assert gemmd.metric("gemmd_batch_rows_sum") < 2048 * LIMIT
