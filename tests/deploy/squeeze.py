"""Usage: squeeze.py PORT

Presses a gemmd on loopback that has 256 MB with every kind of request that takes memory, several at
once and in a seeded order. Each must get an answer, and gemmd must work as before afterwards.
"""

import base64
import gzip
import http.client
import json
import random
import socket
import struct
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

ADDRESS = ("127.0.0.1", int(sys.argv[1]))
MB = 1 << 20
WIDTH = 1024
CLIENTS = 8
PATIENCE_SECONDS = 120
statuses = Counter()


def ask(method, path, body=None, headers=None, allowed=(200,)):
    with closing(http.client.HTTPConnection(*ADDRESS, timeout=PATIENCE_SECONDS)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        start = response.read(MB)
        while response.read(MB):
            pass
    assert response.status in allowed, (path, response.status, start[:300])
    assert response.status not in (503, 507) or b"--max-memory" in start, (path, start)
    statuses[response.status] += 1
    return response.status, start


def zeros(rows, columns=WIDTH):
    data = base64.b64encode(bytes(rows * columns * 4)).decode()
    return {"dtype": "fp32", "shape": [rows, columns], "data": data}


def encode(**fields):
    return json.dumps(fields).encode()


def npy(rows):
    header = str({"descr": "<f4", "fortran_order": False, "shape": (rows, WIDTH)}).ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", 118) + header.encode() + bytes(rows * WIDTH * 4)


def safetensors(header, size=0):
    return struct.pack("<Q", len(header)) + header + bytes(size)


def one_tensor_file(rows):
    size = rows * WIDTH * 4
    entry = {"dtype": "F32", "shape": [rows, WIDTH], "data_offsets": [0, size]}
    return safetensors(encode(k=entry), size)


def broadcast(side, **fields):
    return encode(x=zeros(side, 1), steps=[{"op": "add", "other": zeros(1, side)}], **fields)


def job(route, body, **headers):
    return "POST", f"/v1/{route}", body, headers, (200, 400, 413, 503)


def upload(target, body, method="PUT"):
    return method, f"/v1/tensors/{target}", body, None, (200, 400, 404, 409, 503, 507)


LARGE_CAST = encode(x=zeros(8192), to="fp16")
GZIP = {"Content-Encoding": "gzip"}
THIRDS = [{"op": "add", "other": 1}, {"op": "div", "other": 3}]
MIXTURE = [
    job("cast", LARGE_CAST),
    job("cast", gzip.compress(LARGE_CAST, 1), **GZIP),
    job("cast", gzip.compress(b" " * 10 * MB, 1) * 25, **GZIP),
    *(job("run", broadcast(side)) for side in (2000, 4000, 4700, 15000)),
    job("run", encode(x=zeros(2048), steps=THIRDS, encoding="json")),
    job("run", b'{"x":[1],"steps":[' + b"{}," * 40_000 + b"{}]}"),
    job("matmul", encode(a=zeros(1), b={"ref": "base"}, trans_b=True)),
    upload("nodes", safetensors(b'{"k":[' + b"{}," * 290_000 + b"{}]}")),
    upload("npy", npy(12_000)),
    upload("file", one_tensor_file(8000)),
    upload("json", json.dumps(zeros(4000)).encode()),
    upload("half?to=fp16", npy(8000)),
    upload("codes?normalize=l2&quantize=uint4&block=1,128", npy(6000)),
    upload("base/rows", npy(2000), "POST"),
    ("GET", "/v1/tensors/base", None, None, (200, 503)),
    ("GET", "/metrics"),
    ("GET", "/healthz"),
]


def hold(stack, count, request):
    """Connections that send so much, and then neither send nor read."""
    for _ in range(count):
        stack.enter_context(socket.create_connection(ADDRESS)).sendall(request)


def mix(seed):
    requests = MIXTURE * 2
    random.Random(seed).shuffle(requests)
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda request: ask(*request), requests))


def fill(prefix, body):
    """Stores until there is no room, or a data directory has taken more than the memory."""
    for number in range(min(300 * MB // len(body), 400)):
        if ask("PUT", f"/v1/tensors/{prefix}{number}", body, allowed=(200, 507))[0] == 507:
            break


def delete_all():
    for tensor in json.loads(ask("GET", "/v1/tensors")[1])["tensors"]:
        ask("DELETE", "/v1/tensors/" + tensor["name"].split("/")[0], allowed=(200, 404))


def await_rest():
    give_up = time.monotonic() + PATIENCE_SECONDS
    while float(ask("GET", "/metrics")[1].split(b"\ngemmd_memory_bytes ")[1].split()[0]) > 4 * MB:
        assert time.monotonic() < give_up, "the memory did not come back"
        time.sleep(0.02)


def multiply():
    assert b"[[11]]" in ask("POST", "/v1/matmul", encode(a=[[1, 2]], b=[[3], [4]]))[1]


def main():
    ask("PUT", "/v1/tensors/base", npy(4000))
    with ExitStack() as held:
        hold(held, 50, b"POST /v1/cast HTTP/1.1\r\nHost: t\r\nContent-Length: 100000000\r\n\r\n{")
        ask("POST", "/v1/cast", LARGE_CAST)
    mix(1)
    with ExitStack() as held:
        hold(held, 20, b"GET /v1/tensors/base HTTP/1.1\r\nHost: t\r\n\r\n")
        mix(2)
    delete_all()
    await_rest()

    ask("PUT", "/v1/tensors/base", npy(4000))
    fill("large", npy(5000))
    fill("small", npy(20))
    multiply()
    mix(3)
    delete_all()
    await_rest()
    ask("POST", "/v1/run", broadcast(4400))
    multiply()
    print("answers by status:", dict(sorted(statuses.items())))


main()
