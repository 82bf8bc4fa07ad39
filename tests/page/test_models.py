"""Models and collections: their traffic, an ONNX file from drop to deletion, and trying texts."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.interop import text_models
from tests.interop.onnx_models import parse
from tests.interop.served_models import A, classifier, file_of, linear
from tests.page.actions import answer, drop

MARKUP = '<img src=x> "$HOME" &amp;'
TEXTS = ["the cat sat", "a dog ran", "the mat"]


def cells(page, table):
    rows = page.locator(f"#{table} tbody tr")
    expect(rows.first).to_be_visible()
    return [row.locator("td").all_text_contents() for row in rows.all()]


def open_subject(page, name):
    page.locator("#subjects").get_by_role("button", name=name, exact=True).click()
    expect(page.locator("#details-name")).to_have_text(name)


@pytest.fixture
def texts_server(start, tmp_path):
    return start(*text_models.one_of_each_kind(tmp_path))


def test_an_onnx_file_from_drop_to_deletion(page, visit, gemmd, tmp_path):
    (tmp_path / "My model.ONNX").write_bytes(file_of(classifier()))
    visit(gemmd.port)
    drop(page, tmp_path / "My model.ONNX")
    page.click("#store")
    assert [row[:2] for row in cells(page, "ports")][:3] == [
        ["Input", "a"],
        ["Input", "b"],
        ["Output", "scores"],
    ]
    stages = gemmd.call("GET", "/v1/models/My-model/plan")["stages"]
    assert [row[3] for row in cells(page, "plan")] == [stage["kernel"] for stage in stages]
    expect(page.locator("#store")).to_have_text("Replace")

    page.fill("#open-size", "500")
    page.click("#time")
    expect(page.locator("#plan-about")).to_contain_text("in all")
    assert "[500," in cells(page, "plan")[0][2]
    shares = page.locator("#plan meter").evaluate_all("bars => bars.map(bar => bar.value)")
    assert len(shares) == len(stages)
    assert sum(shares) == pytest.approx(1)

    page.select_option("#example", "Run the model My-model")
    page.click("#send")
    assert list(answer(page)["outputs"]) == ["scores", "label", "best"]

    page.once("dialog", lambda dialog: dialog.dismiss())
    page.click("#delete")
    assert gemmd.call("GET", "/v1/models")["models"]
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#delete")
    expect(page.locator("#models-count")).to_have_text("none stored")
    expect(page.locator("#details")).to_be_hidden()


def test_traffic(page, visit, gemmd):
    visit(gemmd.port)
    gemmd.send("PUT", "/v1/models/m", file_of(linear()))
    gemmd.compute("run", model="m", x=A)
    gemmd.call("POST", "/v1/run", {"model": "m", "x": [1]}, expect=400)
    row = page.locator("#models tbody td")
    expect(row.nth(3)).to_have_text("2")
    expect(row.nth(4)).to_have_text("1")
    expect(row.nth(5)).to_contain_text("s")
    expect(row.nth(6)).to_have_text("24 B")
    expect(row.nth(2)).to_have_text("0")


def test_names_from_a_file_stay_text(page, visit, gemmd):
    model = parse("(float[n] x) => (float[n] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = MARKUP
    gemmd.send("PUT", "/v1/models/m", file_of(model))
    visit(gemmd.port)
    open_subject(page, "m")
    assert cells(page, "ports")[0][1] == MARKUP
    assert MARKUP in cells(page, "plan")[0][1]
    page.click("#time")
    expect(page.locator("#plan meter")).to_have_count(1)
    expect(page.locator("img")).to_have_count(0)


def try_texts(page, name, texts):
    open_subject(page, name)
    page.fill("#texts", "\n\n".join(texts))
    page.click("#try")
    return cells(page, "findings")


def test_text_models(page, visit, texts_server):
    visit(texts_server.port, provokes=["409"])
    vectors = text_models.unit(text_models.pooled(*TEXTS))
    *rows, last = try_texts(page, "embedder", [*TEXTS, MARKUP])
    cosines = np.float64([row[1:-1] for row in rows])
    np.testing.assert_allclose(cosines, vectors @ vectors.T, atol=1e-3)
    assert last[0] == f"4. {MARKUP}"

    open_subject(page, "reranker")
    page.fill("#query", "a cat")
    best_first = sorted(TEXTS, key=lambda text: -text_models.logits("a cat", text)[0])
    assert [row[0] for row in try_texts(page, "reranker", TEXTS)] == best_first

    for texts in (TEXTS[:1], TEXTS[:2]):
        best = [text_models.logits(text, labels=3).argmax() for text in texts]
        labels = [row[1] for row in try_texts(page, "classifier", texts)]
        assert labels == [text_models.LABELS[index] for index in best]

    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#delete")
    expect(page.locator("#details-error")).to_contain_text("--model")
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize("vector_name", [None, "", "size"])
def test_a_search(page, visit, texts_server, vector_name):
    def named(value):
        return value if vector_name is None else {vector_name: value}

    vectors = named({"size": text_models.WIDTH, "distance": "Cosine"})
    texts_server.call("PUT", "/collections/docs", {"vectors": vectors})
    points = [
        {"id": 2**63 + n, "vector": named({"text": text, "model": "embedder"})}
        for n, text in enumerate(TEXTS)
    ]
    points[1]["payload"] = {"title": "<img src=x>"}
    texts_server.call("PUT", "/collections/docs/points", {"points": points})
    visit(texts_server.port)
    expect(page.locator("#collections")).to_contain_text("3 points")
    open_subject(page, "docs")
    page.fill("#query", TEXTS[1])
    page.click("#try")
    assert cells(page, "findings")[0] == [str(2**63 + 1), '{"title":"<img src=x>"}', "1.000"]
    expect(page.locator("img")).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#delete")
    expect(page.locator("#collections-count")).to_have_text("none stored")


def test_a_key_of_a_lesser_role_is_told_what_the_page_needs(page, visit, start, tmp_path):
    (tmp_path / "keys").write_text("k shop run\n")
    visit(start("--api-key-file", tmp_path / "keys").port, provokes=["401", "403"])
    page.fill("#key", "k")
    page.press("#key", "Enter")
    expect(page.locator("#trouble")).to_contain_text("role admin")
    expect(page.locator("#key")).to_be_visible()
