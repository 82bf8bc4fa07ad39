"""A real Prometheus scrapes a live gemmd with the shipped configuration, rules and dashboard."""

import json
import math
import re
import shutil
from contextlib import closing
from urllib.parse import urlencode

import numpy as np
import pytest
import yaml

from loadtest.service import HOST, Client, free_port, running, wait_until
from tests.interop import text_models
from tests.interop.programs import GRAFANA_FILES, PROMETHEUS_FILES, run

PRODUCTS, MISMATCHES, M, N, K = 25, 3, 4, 32, 16
(GROUP,) = yaml.safe_load((PROMETHEUS_FILES / "alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for rule in GROUP["rules"]}
DASHBOARD = json.loads((GRAFANA_FILES / "dashboards/gemmd.json").read_text())


class Prometheus(Client):
    def get(self, route, **parameters):
        return self.send("GET", f"/api/v1/{route}?{urlencode(parameters)}").json()["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]

    def wait_for(self, query):
        wait_until(lambda: self.values(query), query)


def search_by_text(gemmd):
    text = {"text": "the cat", "model": "embedder"}
    gemmd.call("PUT", "/collections/docs/points", {"points": [{"id": 1, "vector": text}]})
    gemmd.call("POST", "/collections/docs/points/query", {"query": text})


def send_traffic(gemmd):
    search_by_text(gemmd)
    weights = gemmd.store("w", np.ones((K, N), np.int8))
    for _ in range(MISMATCHES):
        gemmd.call("POST", "/v1/matmul", {"a": [[1]], "b": weights}, expect=400)
    for _ in range(PRODUCTS):
        gemmd.compute("matmul", a=np.ones((M, K), np.int8), b=weights)


@pytest.fixture(scope="module")
def prometheus(serve, tmp_path_factory):
    """A Prometheus that has scraped a gemmd before and after send_traffic."""
    directory = tmp_path_factory.mktemp("prometheus")
    shutil.copytree(PROMETHEUS_FILES, directory, dirs_exist_ok=True)
    config = directory / "prometheus.yaml"
    with serve(*text_models.one_of_each_kind(directory)) as gemmd:
        vectors = {"size": text_models.WIDTH, "distance": "Dot"}
        gemmd.call("PUT", "/collections/docs", {"vectors": vectors})
        search_by_text(gemmd)  # a histogram's rate needs it in two scrapes
        text, targets = re.subn("gemmd:8000", f"{HOST}:{gemmd.port}", config.read_text())
        assert targets == 1
        config.write_text(text)
        port = free_port()
        command = [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address={HOST}:{port}",
            "--log.level=warn",
        ]
        with running(command, port, "/-/ready"), closing(Prometheus(port)) as client:
            client.wait_for("up == 1")
            send_traffic(gemmd)
            client.wait_for(f'gemmd_requests_total{{route="/v1/matmul"}} >= {PRODUCTS}')
            yield client


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('gemmd_requests_total{route="/v1/matmul", status="200"}', PRODUCTS),
        ('gemmd_requests_total{route="/v1/matmul", status="400"}', MISMATCHES),
        ('gemmd_request_duration_seconds_count{route="/v1/matmul"}', PRODUCTS + MISMATCHES),
        ('gemmd_refusals_total{reason="shape_mismatch"}', MISMATCHES),
        ('gemmd_operations_total{dtype="int8"}', PRODUCTS * 2 * M * N * K),
        ('gemmd_model_requests_total{model="embedder"}', 4),
        ('gemmd_collection_points{collection="docs"}', 1),
    ],
)
def test_prometheus_finds_what_was_sent(prometheus, query, expected):
    assert prometheus.values(query) == [expected]


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_a_panel_has_data(prometheus, panel):
    (variable,) = DASHBOARD["templating"]["list"]
    assert panel["targets"]
    for target in panel["targets"]:
        query = target["expr"].replace("$__rate_interval", "10m")
        values = prometheus.values(query.replace(f"${variable['name']}", variable["allValue"]))
        assert values and all(map(math.isfinite, values)), query


def test_the_dashboard_finds_the_instance(prometheus):
    (variable,) = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    (instance,) = prometheus.get(f"label/{label}/values", **{"match[]": metric})
    assert instance.startswith(HOST)


def test_the_alerts_are_loaded(prometheus):
    (group,) = prometheus.get("rules")["groups"]
    assert [rule["name"] for rule in group["rules"]] == list(ALERTS)


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_watches_real_series_and_is_silent_in_health(prometheus, name):
    measure = re.split(r" (?:>|==) ", ALERTS[name])[0]
    assert prometheus.values(measure)
    assert not prometheus.values(ALERTS[name])


def test_every_alert_fires_and_stays_silent_under_promtool():
    path = PROMETHEUS_FILES / "alerts_test.yaml"
    run("promtool", "test", "rules", path)
    covered = {
        (case["alertname"], "exp_alerts" in case)
        for test in yaml.safe_load(path.read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    assert covered == {(name, fires) for name in ALERTS for fires in (False, True)}
