"""deploy/kubernetes fits its schemas and itself, and gemmd runs as its containers describe."""

import json
import re
from contextlib import closing, contextmanager

import numpy as np
import pytest
import yaml

from loadtest.service import HOST, free_port, running
from tests.interop.client import Gemmd
from tests.interop.programs import ROOT, run
from tests.interop.schemas import violations

FILES = ROOT / "deploy/kubernetes"
TEXTS = {str(path.relative_to(FILES)): path.read_text() for path in FILES.rglob("*.yaml")}
MANIFESTS = {name: yaml.safe_load(text) for name, text in sorted(TEXTS.items())}
KUSTOMIZATION = MANIFESTS.pop("kustomization.yaml")
DEPLOYMENT = MANIFESTS["deployment.yaml"]
PODS = {
    "replica": DEPLOYMENT["spec"]["template"]["spec"],
    "writer": MANIFESTS["writer.yaml"]["spec"],
    "kserve": MANIFESTS["kserve/runtime.yaml"]["spec"],
}
PREDICTOR = MANIFESTS["kserve/example.yaml"]["spec"]["predictor"]["model"]
CLAIM = MANIFESTS["models.yaml"]["metadata"]["name"]
KEY = "a-key-for-the-tests"
WITH_KEY = {"Authorization": f"Bearer {KEY}"}


@pytest.mark.parametrize("name", MANIFESTS)
def test_manifest_fits_its_schema(name):
    assert violations(MANIFESTS[name]) == []


@pytest.mark.parametrize(
    ("name", "right", "wrong", "complaint"),
    [
        ("deployment.yaml", "readOnlyRootFilesystem", "readonlyRootFilesystem", "readonlyRoot"),
        ("deployment.yaml", "containerPort: 8000", "containerPort: http", "containerPort"),
        ("autoscaler.yaml", "maxReplicas: 12", "", "maxReplicas"),
        ("kserve/runtime.yaml", "autoSelect", "autoselect", "autoselect"),
        ("kserve/runtime.yaml", "httpGet", "httpsGet", "httpsGet"),
        ("kserve/example.yaml", "minReplicas: 2", "minReplicas: two", "minReplicas"),
        ("kserve/example.yaml", "modelFormat: {name: gemmd}", "", "modelFormat"),
    ],
)
def test_schemas_catch_mistakes(name, right, wrong, complaint):
    assert complaint in str(violations(yaml.safe_load(TEXTS[name].replace(right, wrong))))


def test_kustomization_holds_objects_that_find_each_other():
    objects = {MANIFESTS[name]["kind"]: MANIFESTS[name] for name in KUSTOMIZATION["resources"]}
    labels = objects["Deployment"]["spec"]["template"]["metadata"]["labels"]
    assert objects["Service"]["spec"]["selector"] == labels
    assert objects["PodDisruptionBudget"]["spec"]["selector"] == {"matchLabels": labels}
    target = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert target == {key: DEPLOYMENT[key] for key in ("apiVersion", "kind")} | {
        "name": DEPLOYMENT["metadata"]["name"]
    }
    (port,) = objects["Service"]["spec"]["ports"]
    assert port["targetPort"] == PODS["replica"]["containers"][0]["ports"][0]["name"]


def test_example_asks_for_what_the_runtime_offers():
    assert PREDICTOR["runtime"] == MANIFESTS["kserve/runtime.yaml"]["metadata"]["name"]
    assert PREDICTOR["modelFormat"]["name"] == PODS["kserve"]["supportedModelFormats"][0]["name"]
    assert PREDICTOR["protocolVersion"] in PODS["kserve"]["protocolVersions"]


def test_kserve_pods_stop_as_the_replicas_do():
    service, replica = MANIFESTS["kserve/example.yaml"], PODS["replica"]
    assert service["metadata"]["annotations"]["serving.kserve.io/deploymentMode"] == "RawDeployment"
    grace = "terminationGracePeriodSeconds"
    assert service["spec"]["predictor"][grace] == replica[grace]
    assert PODS["kserve"]["containers"][0]["lifecycle"] == replica["containers"][0]["lifecycle"]


def test_images_are_of_this_version(gemmd):
    images = {pod["containers"][0]["image"] for pod in PODS.values()}
    assert images == {f"gemmd:{gemmd.call('GET', '/v1/info')['version']}"}


def mount_volumes(pod, root, claims):
    """Makes `root` look as the container's file system would."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in pod["containers"][0]["volumeMounts"]:
        volume, place = volumes[mount["name"]], root / mount["mountPath"].lstrip("/")
        if "secret" in volume:
            (item,) = volume["secret"]["items"]
            place.mkdir(parents=True)
            (place / "..data").write_text(f"{KEY}\n")
            (place / item["path"]).symlink_to("..data")
        else:
            place.symlink_to(claims / volume["persistentVolumeClaim"]["claimName"])
    if pod is PODS["kserve"]:
        (root / "mnt").mkdir()
        (root / "mnt/models").symlink_to(claims / PREDICTOR["storageUri"].removeprefix("pvc://"))


def probe(container, gemmd, command):
    """Runs each of the container's probes, without a key as the kubelet does."""
    environment = {variable["name"]: variable.get("value") for variable in container["env"]}
    host, number = environment["GEMMD_LISTEN"].split(":")
    for action in (value for field, value in container.items() if field.endswith("Probe")):
        if "exec" in action:
            run(*command, *action["exec"]["command"][1:])
            continue
        (port,) = container["ports"]
        assert (host, int(number)) == ("0.0.0.0", port["containerPort"])
        assert action["httpGet"]["port"] in (port.get("name"), port["containerPort"])
        gemmd.send("GET", action["httpGet"]["path"])


@pytest.fixture
def start_pod(binary, tmp_path_factory):
    """`with start_pod("writer") as gemmd:` runs it on loopback, with its paths in a directory."""
    claims = tmp_path_factory.mktemp("claims")
    (claims / CLAIM).mkdir()

    @contextmanager
    def start_pod(name, **secrets):
        root, port = tmp_path_factory.mktemp(name), free_port()
        mount_volumes(PODS[name], root, claims)
        (container,) = PODS[name]["containers"]

        def localise(setting):
            setting = re.sub(r"=[\d.]+:\d+$", f"={HOST}:{port}", setting)
            return setting.replace("=/", f"={root}/")

        variables = []
        for each in container["env"]:
            secret = each.get("valueFrom", {}).get("secretKeyRef")
            if not secret:
                variables.append(localise("{name}={value}".format(**each)))
            elif secret["key"] in secrets or not secret["optional"]:
                variables.append(f"{each['name']}={secrets[secret['key']]}")
        command = ["env", *variables, binary]
        arguments = map(localise, container.get("args", []))
        with running([*command, *arguments], port, "/readyz"), closing(Gemmd(port)) as gemmd:
            probe(container, gemmd, command)
            yield gemmd

    return start_pod


def publish(writer, weights):
    steps = [{"op": "matmul", "b": writer.store("docs", np.float32(weights)), "trans_b": True}]
    writer.call("PUT", "/v1/models/search", {"steps": steps})


def scores(replica):
    row = {"name": "input", "datatype": "FP32", "shape": [1, 2], "data": [1, 10]}
    body = json.dumps({"inputs": [row]}).encode()
    answer = replica.send("POST", "/v2/models/search/infer", body, headers=WITH_KEY)
    return answer.json()["outputs"][0]["data"]


@pytest.mark.parametrize("name", ["replica", "kserve"])
def test_pod_serves_what_the_writer_left_to_those_with_the_key(start_pod, name):
    with start_pod("writer") as writer:
        publish(writer, [[1, 2], [3, 4]])
    with start_pod(name) as replica:
        assert scores(replica) == [21, 43]
        replica.send("GET", "/metrics", headers=WITH_KEY)
        replica.send("GET", "/metrics", expect=401)
        replica.send("POST", "/v2/models/search/infer", b"{}", expect=401)
        replica.send("DELETE", "/v1/models/search", expect=403, headers=WITH_KEY)


def test_replicas_share_collections_given_a_database(start_pod, database):
    server = MANIFESTS["database/statefulset.yaml"]["spec"]["template"]
    assert MANIFESTS["database/service.yaml"]["spec"]["selector"] == server["metadata"]["labels"]
    with start_pod("writer") as writer:
        publish(writer, [[1, 2]])
    with start_pod("replica", url=database[1]) as one, start_pod("replica", url=database[1]) as two:
        body = b'{"vectors": {"size": 2, "distance": "Dot"}}'
        one.send("PUT", "/collections/c", body, headers=WITH_KEY)
        two.send("GET", "/collections/c", headers=WITH_KEY)


def test_replicas_keep_what_they_found_at_start(start_pod):
    with start_pod("writer") as writer:
        publish(writer, [[1, 2], [3, 4]])
        with start_pod("replica") as first:
            publish(writer, [[5, 6]])
            writer.call("POST", "/v1/tensors/docs/rows", [[7, 8]])
            with start_pod("replica") as second:
                writer.call("DELETE", "/v1/models/search")
                writer.call("DELETE", "/v1/tensors/docs")
                assert scores(first) == [21, 43]
                assert scores(second) == [65, 87]


def test_replica_leaves_the_directory_to_a_later_writer(start_pod):
    with start_pod("writer") as first:
        publish(first, [[3, 4]])
    with start_pod("replica"), start_pod("writer") as writer:
        publish(writer, [[1, 2]])
        assert scores(writer) == [21]
