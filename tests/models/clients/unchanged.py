"""Other people's clients work unchanged, and so do the pages whose examples use the hub."""

import cohere
import numpy as np
import openai
import pytest
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from langchain_openai import OpenAIEmbeddings
from llama_index.embeddings.openai import OpenAIEmbedding

from loadtest.service import HOST
from tests.interop.test_examples import ON_THE_HUB, run_page

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
QUERY = "Where does the cat sleep?"
TEXTS = ["Interest rates rose.", "The cat sleeps on the sofa.", "Dogs bark."]
KEY = "a-key-for-the-tests"


@pytest.fixture(scope="module")
def server(serve, tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys") / "keys"
    keys.write_text(KEY)
    models = [f"--model={model}" for model in (EMBEDDER, RERANKER, CLASSIFIER)]
    with serve(*models, f"--api-key-file={keys}") as gemmd:
        yield gemmd


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    return f"http://{HOST}:{server.port}"


@pytest.fixture
def client(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
        yield client


@pytest.fixture
def vectors(client):
    answer = client.embeddings.create(model=EMBEDDER, input=TEXTS, encoding_format="float")
    return np.float32([each.embedding for each in answer.data])


def test_openai(client, vectors):
    answer = client.embeddings.create(model=EMBEDDER, input=TEXTS)
    assert (np.float32([each.embedding for each in answer.data]) == vectors).all()
    assert (answer.model, answer.usage.prompt_tokens) == (EMBEDDER, 20)
    (query,) = client.embeddings.create(model="all-MiniLM-L6-v2", input=QUERY).data
    assert np.argmax(vectors @ query.embedding) == 1
    (short,) = client.embeddings.create(model=EMBEDDER, input=QUERY, dimensions=64).data
    assert (len(short.embedding), np.linalg.norm(short.embedding)) == (64, pytest.approx(1))
    assert "all-MiniLM-L6-v2" in [model.id for model in client.models.list()]


def test_openai_raises_its_own_errors(client):
    with pytest.raises(openai.NotFoundError, match="use one of all-MiniLM-L6-v2"):
        client.embeddings.create(model="text-embedding-3-small", input=QUERY)
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length") as refusal:
        client.embeddings.create(model=EMBEDDER, input=[[1, 2]])
    assert (refusal.value.param, refusal.value.code) == ("input[0]", "invalid_value")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="another").embeddings.create(model=EMBEDDER, input=QUERY)


def test_langchain(url, vectors):
    embeddings = OpenAIEmbeddings(
        model=EMBEDDER, base_url=f"{url}/v1", api_key=KEY, check_embedding_ctx_length=False
    )
    assert (np.float32(embeddings.embed_documents(TEXTS * 400)) == np.tile(vectors, (400, 1))).all()
    assert (np.float32(embeddings.embed_query(TEXTS[0])) == vectors[0]).all()


def test_llama_index(url, vectors):
    embedding = OpenAIEmbedding(model_name=EMBEDDER, api_base=f"{url}/v1", api_key=KEY)
    found = embedding.get_text_embedding_batch(TEXTS * 40)
    assert (np.float32(found) == np.tile(vectors, (40, 1))).all()
    assert (np.float32(embedding.get_query_embedding(TEXTS[0])) == vectors[0]).all()


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_cohere(url, kind):
    with kind(api_key=KEY, base_url=url) as client:
        best, next_best = client.rerank(
            model=RERANKER, query=QUERY, documents=TEXTS, top_n=2
        ).results
        assert best.index == 1
        assert 1 > best.relevance_score > 0.9 > 0.1 > next_best.relevance_score > 0
        with pytest.raises(cohere.BadRequestError, match="needs a reranker"):
            client.rerank(model=EMBEDDER, query=QUERY, documents=TEXTS)


def test_inference_client(url, vectors):
    def client(model):
        return InferenceClient(f"{url}/?model={model}", token=KEY)

    assert (client(EMBEDDER).feature_extraction(TEXTS, truncate=True) == vectors).all()
    assert (
        InferenceClient(f"{url}/embed", token=KEY).feature_extraction(TEXTS[0]) == vectors[:1]
    ).all()
    cosines = client(EMBEDDER).sentence_similarity(TEXTS[0], TEXTS)
    assert cosines == pytest.approx(vectors @ vectors[0], abs=1e-6)
    labels = client(CLASSIFIER).text_classification("What a fine film!")
    assert [each.label for each in labels] == ["POSITIVE", "NEGATIVE"]
    assert len(client(CLASSIFIER).text_classification("Dull.", top_k=1)) == 1
    with pytest.raises(HfHubHTTPError, match="prompts are"):
        client(EMBEDDER).feature_extraction(QUERY, prompt_name="absent")


def test_inference_client_needs_only_the_address_of_a_lone_model(start, vectors):
    client = InferenceClient(base_url=f"http://{HOST}:{start('--model', EMBEDDER).port}", token=KEY)
    assert (client.feature_extraction(TEXTS) == vectors).all()


@pytest.mark.parametrize("page", ON_THE_HUB, ids=lambda page: page.name)
def test_a_page(page, binary, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    run_page(page, binary)
