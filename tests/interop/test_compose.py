"""deploy/compose.yaml, as docker-compose reads it, agrees with the files around it."""

import json
import re
from pathlib import Path

import pytest
import yaml

from tests.interop.programs import GRAFANA_FILES, PROMETHEUS_FILES, ROOT, run


@pytest.fixture(scope="module")
def services():
    text = run("docker-compose", "--file", ROOT / "deploy/compose.yaml", "config")
    return yaml.safe_load(text)["services"]


@pytest.fixture(scope="module")
def written():
    """The services as written, since versions of docker-compose print ports and mounts apart."""
    return load(ROOT / "deploy/compose.yaml")["services"]


def load(path):
    return yaml.safe_load(path.read_text())


def mounted(service, path):
    """The project's file that a service sees at `path`."""
    for source, target, *_ in (volume.split(":") for volume in service["volumes"]):
        if Path(path).is_relative_to(target):
            return (ROOT / "deploy" / source / Path(path).relative_to(target)).resolve(strict=True)
    pytest.fail(f"nothing is mounted at {path}")


def address(written, name):
    (port,) = written[name]["ports"]
    return f"{name}:{port.split(':')[-1]}"


def test_images_are_built_here_or_pinned(services):
    build = services["gemmd"]["build"]
    assert (Path(build["context"]) / build["dockerfile"]).is_file()
    for name in services.keys() - {"gemmd"}:
        assert re.search(r":v?\d+(\.\d+)+$", services[name]["image"])


def test_ports_are_published_on_loopback_only(written):
    hosts = {
        port.split(":")[0] for service in written.values() for port in service.get("ports", [])
    }
    assert hosts == {"127.0.0.1"}


def test_mounted_files_exist_and_are_read_only(written):
    volumes = [volume.split(":") for service in written.values() for volume in service["volumes"]]
    binds = [volume for volume in volumes if volume[0].startswith(".")]
    assert binds
    for source, _, mode in binds:
        assert (ROOT / "deploy" / source).exists()
        assert mode == "ro"


def test_gemmd_finds_the_database_and_nobody_else_can(written):
    postgres, url = written["postgres"], written["gemmd"]["environment"]["GEMMD_DATABASE"]
    assert url == "postgresql://{0}@postgres/{0}".format(postgres["environment"]["POSTGRES_USER"])
    (network,) = postgres["networks"]
    members = {name for name, service in written.items() if network in service.get("networks", [])}
    assert members == {"gemmd", "postgres"} and "ports" not in postgres


def test_prometheus_gets_its_configuration_and_finds_gemmd(written):
    flags = dict(flag.split("=") for flag in written["prometheus"]["command"])
    config = mounted(written["prometheus"], flags["--config.file"])
    assert config == PROMETHEUS_FILES / "prometheus.yaml"
    (job,) = load(config)["scrape_configs"]
    assert job["static_configs"] == [{"targets": [address(written, "gemmd")]}]


def test_grafana_gets_its_dashboard_and_finds_prometheus(written):
    grafana = written["grafana"]
    assert mounted(grafana, "/etc/grafana/provisioning") == GRAFANA_FILES
    (source,) = load(GRAFANA_FILES / "datasources/prometheus.yaml")["datasources"]
    assert source["url"] == f"http://{address(written, 'prometheus')}"
    scraping = load(PROMETHEUS_FILES / "prometheus.yaml")["global"]
    assert source["jsonData"]["timeInterval"] == scraping["scrape_interval"]

    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    (provider,) = load(GRAFANA_FILES / "dashboards/provider.yaml")["providers"]
    assert mounted(grafana, provider["options"]["path"]) == home.parent
    panels = json.loads(home.read_text())["panels"]
    assert {panel["datasource"]["uid"] for panel in panels} == {source["uid"]}
