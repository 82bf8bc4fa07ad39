"""What the tests of collections share."""

from contextlib import closing

from qdrant_client import QdrantClient

from loadtest.service import HOST

POINTS = "/collections/c/points"


def qdrant_of(gemmd, **options):
    """Qdrant's own client, for a `with` block."""
    url = f"http://{HOST}:{gemmd.port}"
    return closing(QdrantClient(url, check_compatibility=False, timeout=120, **options))


def create(gemmd, size=2, distance="Dot", name="c", **more):
    vectors = {"size": size, "distance": distance, **more}
    gemmd.call("PUT", f"/collections/{name}", {"vectors": vectors})


def upsert(gemmd, *ids, **payload):
    """Returns the operation's id."""
    points = [{"id": each, "vector": [each, 1], "payload": payload} for each in ids]
    return gemmd.call("PUT", POINTS, {"points": points})["result"]["operation_id"]


def everything(gemmd, query=""):
    """The points, in the order of their ids."""
    body = {"limit": 100_000, "with_vector": True}
    return gemmd.call("POST", f"{POINTS}/scroll{query}", body)["result"]["points"]


def ids(gemmd, query=""):
    return [point["id"] for point in everything(gemmd, query)]


def refusal(gemmd, method, path, body, status=400):
    """The message. `body` may be bytes."""
    if isinstance(body, bytes):
        return gemmd.send(method, path, body, status).json()["status"]["error"]
    return gemmd.call(method, path, body, status)["status"]["error"]
