"""The examples that download their models give what docs/benchmarks/search.md says."""

import re

from loadtest.service import HOST
from tests.interop.test_examples import printed

# The corpus differs a little between versions of Python, so these leave some room.
LEAST_RECALL = {"fp16": 0.995, "int8": 0.98, "uint4": 0.94, "uint2": 0.84}


def output_of(gemmd, name):
    lines = printed(name, f"http://{HOST}:{gemmd.port}")
    assert gemmd.call("GET", "/v1/tensors") == {"tensors": []}
    assert gemmd.call("GET", "/v1/models")["models"] == []
    return lines


def test_semantic_search(gemmd):
    text = "\n".join(output_of(gemmd, "semantic_search.py"))
    recalls = dict(re.findall(r"^(\w+) .* recall@10 ([\d.]+)$", text, re.MULTILINE))
    assert recalls.keys() == LEAST_RECALL.keys()
    for dtype, least in LEAST_RECALL.items():
        assert float(recalls[dtype]) >= least, dtype
    assert "shutil.rmtree" in text
    assert "statistics.median" in text


def test_sentiment_head(gemmd):
    *sentences, verdict = output_of(gemmd, "sentiment_head.py")
    assert [line.split()[0] for line in sentences] == ["POSITIVE", "NEGATIVE"] * 3
    assert all(float(line.split()[1]) > 0.9 for line in sentences)
    assert verdict == "logits agree with numpy: True"
