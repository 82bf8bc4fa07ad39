"""The hub's client, against a hub on loopback."""

import random
import ssl
import subprocess
from pathlib import Path

import pytest

from tests.interop.fake_hub import FakeHub, etag_of

WEIGHTS = random.Random(1).randbytes(100_000)
FILES = {"config.json": b"{}", "1 Pooling/c#.json": b"[]", "empty": b"", "weights": WEIGHTS}


@pytest.fixture
def hub():
    server = FakeHub(FILES)
    yield server
    server.close()


class Client:
    def __init__(self, program, hub, home):
        self.program, self.home = program, home
        self.variables = {"HOME": str(home), "HF_ENDPOINT": hub.url() + "/"}
        self.model = home / ".cache/huggingface/hub/models--org--model"

    def start(self, *files, model="org/model", **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [self.program, model, *files], env=self.variables | variables, **pipes
        )

    def finish(self, process, status):
        output, self.log = process.communicate(timeout=60)
        assert process.returncode == status, self.log
        return output.splitlines()

    def fetch(self, *files, **options):
        folder, *self.listing = self.finish(self.start(*files, **options), 0)
        return Path(folder)

    def refusal(self, *files, **options):
        self.finish(self.start(*files, **options), 1)
        return self.log.splitlines()[-1]

    def leave_partial(self, data):
        (self.model / "blobs").mkdir(parents=True)
        (self.model / f"blobs/{etag_of(WEIGHTS)}.incomplete").write_bytes(data)


@pytest.fixture
def client(request, hub, tmp_path):
    return Client(Path(request.config.getoption("--binary")).with_name("hub-fetch"), hub, tmp_path)


def test_files_land_in_the_standard_layout(hub, client):
    wanted = ["1 Pooling/c#.json", "empty", "weights"]
    folder = client.fetch(*wanted, "?absent.json")
    assert folder == client.model / "snapshots" / hub.commit
    assert client.listing == list(FILES)
    assert [(folder / name).read_bytes() for name in wanted] == [FILES[name] for name in wanted]
    assert (folder / "weights").readlink() == Path("../../blobs", etag_of(WEIGHTS))
    blobs = {path.name for path in (client.model / "blobs").iterdir()}
    assert blobs == {etag_of(FILES[name]) for name in wanted}
    assert (client.model / "refs/main").read_text() == hub.commit
    assert (client.model / ".no_exist" / hub.commit / "absent.json").exists()
    assert "downloaded model=org/model file=weights bytes=100000 of=100000" in client.log


def test_a_second_start_asks_once_and_offline_not_at_all(hub, client):
    folder = client.fetch("weights", "1 Pooling/c#.json", "?absent.json")
    hub.requests.clear()
    for offline in ("0", "1", "True"):
        assert client.fetch("weights", "?absent.json", HF_HUB_OFFLINE=offline) == folder
        assert (len(hub.requests), client.log) == (1, "")
    assert sorted(client.listing) == ["1 Pooling/c#.json", "weights"]


def test_offline_names_what_the_cache_lacks(client):
    assert "org/model@main is not in the cache" in client.refusal(HF_HUB_OFFLINE="1")
    client.fetch("weights")
    assert client.refusal("config.json", HF_HUB_OFFLINE="1") == (
        "config.json of org/model is not in the cache, and HF_HUB_OFFLINE forbids a download"
    )
    client.fetch("?config.json", HF_HUB_OFFLINE="1")
    assert "not_cached" in client.log


@pytest.mark.parametrize("hangs", [False, True])
def test_the_cache_serves_when_the_hub_does_not(hub, client, hangs):
    folder = client.fetch("weights")
    hub.hangs = hangs
    if not hangs:
        hub.close()
    assert client.fetch("weights") == folder
    assert "using_cache" in client.log
    assert "download_retry" not in client.log


def test_an_update_shares_blobs_and_a_failed_one_keeps_the_old_commit(hub, client):
    old = client.fetch("config.json", "weights")
    hub.files["config.json"] = b"{ }"
    new = client.fetch("config.json", "weights")
    assert (new != old, hub.downloads()) == (True, [None])
    hub.files["weights"], hub.faults = WEIGHTS[::-1], ["flip", "long"]
    assert "weights of org/model arrived damaged" in client.refusal("config.json", "weights")
    assert not list(client.model.glob(f"blobs/{etag_of(WEIGHTS[::-1])}*"))
    assert client.fetch("config.json", "weights", HF_HUB_OFFLINE="1") == new


def test_revisions(hub, client):
    folder = client.fetch("config.json", model=f"org/model@{hub.commit}")
    assert not (client.model / "refs").exists()
    assert client.fetch("config.json", model="org/model@refs/pr/1") == folder
    for revision in (hub.commit, "refs/pr/1"):
        assert client.fetch(model=f"org/model@{revision}", HF_HUB_OFFLINE="1") == folder
    assert 'no branch, tag or commit "v9"' in client.refusal(model="org/model@v9")


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["busy"], [None, None]),
        (["cut", "cut"], [None, "bytes=1000-", "bytes=2000-"]),
        (["cut", "whole"], [None, "bytes=1000-"]),
        (["flip"], [None, None]),
    ],
)
def test_a_spoilt_download_is_mended(hub, client, faults, ranges):
    hub.faults = list(faults)
    assert (client.fetch("weights") / "weights").read_bytes() == WEIGHTS
    assert hub.downloads() == ranges


@pytest.mark.parametrize(
    ("partial", "ranges"),
    [
        (WEIGHTS[:777], ["bytes=777-"]),
        (WEIGHTS, []),
        (bytes(777), ["bytes=777-", None]),
        (WEIGHTS * 2, [None]),
    ],
    ids=["begun", "finished", "wrong", "too long"],
)
def test_what_an_earlier_run_left_is_used_if_right(hub, client, partial, ranges):
    client.leave_partial(partial)
    assert (client.fetch("weights") / "weights").read_bytes() == WEIGHTS
    assert hub.downloads() == ranges


def test_a_lost_blob_is_fetched_again(client):
    link = client.fetch("weights") / "weights"
    link.resolve().unlink()
    assert (client.fetch("weights") / "weights").read_bytes() == WEIGHTS


def test_two_processes_download_once(hub, client):
    hub.faults = ["wait"]
    first = client.start("weights")
    assert "downloading" in first.stderr.readline()
    second = client.start("weights")
    assert "download_shared" in second.stderr.readline()
    hub.resume.set()
    assert client.finish(first, 0) == client.finish(second, 0)
    assert hub.downloads() == [None]


def test_a_token_goes_to_the_hub_alone(hub, client):
    hub.token = "hf_test"
    assert client.refusal("weights") == (
        f"org/model is gated: accept its terms at {hub.url()}/org/model, "
        "and set HF_TOKEN to a token that may read it"
    )
    assert "check that HF_TOKEN is valid" in client.refusal("weights", HF_TOKEN="hf_other")
    hub.requests.clear()
    client.fetch("weights", "config.json", HF_TOKEN="hf_test\n")
    sent = {(server, headers["Authorization"]) for server, _, _, headers in hub.requests}
    assert sent == {("hub", "Bearer hf_test"), ("storage", None)}
    assert "hf_test" not in client.log
    (client.home / ".cache/huggingface/token").write_text("hf_test\r\n")
    client.fetch("empty")


def test_the_certificate_is_checked(hub, client):
    pem = client.home / "hub.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    subprocess.run([*request.split(), *names], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    hub.servers["secure"] = hub.serve("hub", tls)
    client.variables["HF_ENDPOINT"] = hub.url("secure").replace("http:", "https:")
    assert "/etc/ssl/certs/ca-certificates.crt" in client.refusal("config.json")
    client.fetch("config.json", SSL_CERT_FILE=str(pem))
    # The storage has no TLS.
    assert "cannot download weights" in client.refusal("weights", SSL_CERT_FILE=str(pem))
    assert hub.downloads() == []


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HF_HUB_CACHE": "~/c"}, "c"),
    ],
)
def test_variables_place_the_cache(client, variables, cache):
    assert client.fetch("config.json", **variables).parents[2] == client.home / cache


def test_mistakes_are_explained(hub, client):
    assert "check the spelling; if it is private, set HF_TOKEN" in client.refusal(model="org/other")
    assert client.refusal("absent.json") == "org/model has no file absent.json"
    (client.home / "file").touch()
    assert "HF_HOME chooses another place" in client.refusal("weights", HF_HOME="~/file")
    for model in ("model", "a/b/c", "../model", "org/a--b", "org/model@", "org/model@../x"):
        assert "is not a hub id" in client.refusal(model=model)


def test_names_cannot_leave_the_cache(hub, client):
    hub.files["../outside"] = b"x"
    for name in ("../outside", "/outside", "a/../../outside"):
        assert "is not a path inside the model" in client.refusal("?" + name)
    hub.stated_etag = "../outside"
    assert "no usable ETag" in client.refusal("weights")
    assert not list(client.home.rglob("outside*"))
