"""gRPC frame by frame, for what no real client sends: faults, floods and silence."""

import gzip
import os
import random
import signal
import socket
import struct
from contextlib import closing, suppress
from urllib.parse import unquote

import hpack
import numpy as np
import pytest
from hyperframe import frame as h2
from tritonclient.grpc import service_pb2 as pb

from loadtest.service import HOST, PATIENCE_SECONDS
from tests.interop.grpc_server import (
    HELD,
    INFER,
    SERVICE,
    STREAM,
    assert_product,
    request_for,
    serving_grpc,
)

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
REQUEST = request_for().SerializeToString()
NO_ERROR, PROTOCOL_ERROR, REFUSED_STREAM, CANCEL = 0, 1, 7, 8


def prefixed(message=REQUEST, flag=0):
    return struct.pack(">BI", flag, len(message)) + message


class Connection:
    """Sends whatever it is told to. It gives the server no window beyond the first."""

    def __init__(self, server, window=65535):
        self.socket = socket.create_connection((HOST, server.port), PATIENCE_SECONDS)
        self.file = self.socket.makefile("rb")
        self.encoder, self.decoder = hpack.Encoder(), hpack.Decoder()
        self.stream = -1
        self.socket.sendall(PREFACE)
        self.send(h2.SettingsFrame(0, {h2.SettingsFrame.INITIAL_WINDOW_SIZE: window}))

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, *frames):
        self.socket.sendall(b"".join(frame.serialize() for frame in frames))

    def frames_of(self, body, path=INFER, ends=True, headers=None):
        """A call on a new stream."""
        self.stream += 2
        fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": HOST}
        block = self.encoder.encode(fields | {"content-type": "application/grpc"} | (headers or {}))
        frames = [h2.HeadersFrame(self.stream, block, flags=["END_HEADERS"])]
        for start in range(0, len(body) + 1, 16384):
            frames.append(h2.DataFrame(self.stream, body[start : start + 16384]))
        if ends:
            frames[-1].flags.add("END_STREAM")
        return frames

    def begin(self, *arguments, **options):
        self.send(*self.frames_of(*arguments, **options))

    def __iter__(self):
        while head := self.file.read(9):
            frame, length = h2.Frame.parse_frame_header(head)
            frame.parse_body(memoryview(self.file.read(length)))
            if isinstance(frame, h2.HeadersFrame):
                frame.fields = dict(self.decoder.decode(frame.data))
            yield frame

    def await_frame(self, kind):
        return next(frame for frame in self if isinstance(frame, kind))

    def answer(self):
        """The headers and trailers of the last call together, and its bytes."""
        fields, data = {}, b""
        for frame in self:
            if frame.stream_id == self.stream:
                fields |= getattr(frame, "fields", {})
                data += frame.data if isinstance(frame, h2.DataFrame) else b""
                if "END_STREAM" in frame.flags:
                    return fields, data
        raise AssertionError("the connection ended")

    def assert_serves(self):
        self.begin(prefixed())
        assert_product(pb.ModelInferResponse.FromString(self.answer()[1][5:]))

    def await_end(self):
        with suppress(ConnectionError):
            list(self)


@pytest.fixture(scope="module")
def server(binary):
    limits = ("--upload-timeout-ms", "500", "--download-timeout-ms", "500", "--max-body", "1M")
    with serving_grpc(binary, *limits) as server:
        server.store_product()
        yield server


@pytest.fixture
def connection(server):
    with closing(Connection(server)) as connection:
        yield connection


GZIP = {"grpc-encoding": "gzip"}
FAULTS = [
    (b"", {}, 3, "without a message"),
    (prefixed()[:3], {}, 3, "within a message"),
    (prefixed()[:-1], {}, 3, "within a message"),
    (prefixed() * 2, {}, 3, "takes one message"),
    (prefixed(flag=2), {}, 3, "starts with the byte 2"),
    (prefixed(flag=1), {}, 3, "grpc-encoding does not say how"),
    (prefixed(flag=1), GZIP, 3, "grpc-encoding is gzip, but the message is not: incorrect"),
    (prefixed(gzip.compress(bytes(2 << 20)), 1), GZIP, 8, "inflates to over"),
    (prefixed(REQUEST[:-1]), {}, 3, "malformed: field 7"),
    (prefixed(REQUEST + b"\x30\x01"), {}, 3, "wrong wire type"),
    (b"\0\xff\xff\xff\xff", {}, 8, "over the limit of 1048576"),
    (prefixed(), {"grpc-encoding": "snappy"}, 12, '"snappy"'),
    (prefixed(), {"grpc-timeout": "1s"}, 3, 'grpc-timeout is "1s"'),
    (prefixed(), {"grpc-timeout": "1n"}, 4, "deadline passed"),
    (prefixed(), {"content-type": "application/json"}, 3, "only gRPC"),
    (prefixed(), {":path": b"/\xff"}, 12, "no method /?"),
    (prefixed(), {"a": "a" * 9000, "b": "a" * 9000}, 8, "metadata has over"),
    (prefixed(), {"origin": "https://other.example"}, 7, "--allow-origin"),
]


@pytest.mark.parametrize(("body", "headers", "status", "words"), FAULTS, ids=[f[3] for f in FAULTS])
def test_a_fault_ends_its_call_alone(connection, body, headers, status, words):
    connection.begin(body, headers=headers)
    fields, data = connection.answer()
    assert (int(fields["grpc-status"]), data) == (status, b"")
    assert words in unquote(fields["grpc-message"])
    assert fields[":status"] == ("415" if "content-type" in headers else "200")
    connection.assert_serves()


def test_messages_may_be_cut_anywhere(connection):
    headers, _ = connection.frames_of(b"", STREAM)
    pieces = [h2.DataFrame(connection.stream, bytes([byte])) for byte in prefixed() * 2 + b"\0"]
    pieces[-1].flags.add("END_STREAM")
    connection.send(headers, *pieces)
    fields, data = connection.answer()
    for half in (data[: len(data) // 2], data[len(data) // 2 :]):
        assert_product(pb.ModelStreamInferResponse.FromString(half[5:]).infer_response)
    assert "within a message" in fields["grpc-message"]


def test_a_slow_upload_is_cut_off(connection):
    connection.begin(prefixed()[:9], ends=False)
    assert connection.answer()[0]["gemmd-error"] == "upload_timeout"
    assert connection.await_frame(h2.RstStreamFrame).error_code == NO_ERROR
    connection.assert_serves()


def test_an_answer_that_is_not_read_is_dropped(server):
    with closing(Connection(server, window=8)) as connection:
        connection.begin(prefixed())
        assert connection.await_frame(h2.RstStreamFrame).error_code == CANCEL


def test_a_stream_that_reads_nothing_holds_few_answers(server):
    served = 'gemmd_model_batch_rows_sum{model="m"}'
    before = server.http.metric(served)
    with closing(Connection(server, window=0)) as connection:
        connection.begin(prefixed() * 1000, STREAM)
        assert connection.await_frame(h2.RstStreamFrame).error_code == CANCEL
    assert server.http.metric(served) - before == 64 * 2


def test_streams_are_bounded(connection):
    for _ in range(257):
        connection.begin(b"", STREAM, ends=False)
    reset = connection.await_frame(h2.RstStreamFrame)
    assert (reset.stream_id, reset.error_code) == (connection.stream, REFUSED_STREAM)


def test_a_flood_of_resets_ends_the_connection(server, connection):
    for _ in range(1500):
        call = connection.frames_of(prefixed())
        with suppress(ConnectionError):
            connection.send(*call, h2.RstStreamFrame(connection.stream, CANCEL))
    assert connection.await_frame(h2.GoAwayFrame).last_stream_id < connection.stream
    server.await_metric("gemmd_queue_depth", 0)


def test_endless_headers_end_the_connection(connection):
    headers, _ = connection.frames_of(b"")
    headers.flags.clear()
    connection.send(headers, *[h2.ContinuationFrame(connection.stream)] * 100)
    assert connection.await_frame(h2.GoAwayFrame).error_code != NO_ERROR


def test_a_malformed_frame_ends_the_connection(connection):
    connection.socket.sendall(b"\0\0\1\0\0\0\0\0\0x")  # DATA on stream 0
    assert connection.await_frame(h2.GoAwayFrame).error_code == PROTOCOL_ERROR
    connection.await_end()


def test_damaged_traffic_costs_nothing_else(server):
    chance = random.Random(0)
    paths = [INFER, STREAM, SERVICE + "ModelConfig", "/grpc.health.v1.Health/Watch"]
    for _ in range(300):
        with closing(Connection(server)) as connection:
            calls = [connection.frames_of(prefixed(), path) for path in chance.choices(paths, k=3)]
            traffic = bytearray(b"".join(frame.serialize() for call in calls for frame in call))
            for _ in range(chance.randrange(4)):
                traffic[chance.randrange(len(traffic))] = chance.randrange(256)
            connection.socket.sendall(traffic)
            connection.send(h2.PingFrame(0))
            connection.socket.settimeout(0.01)
            with suppress(TimeoutError, ConnectionError):
                connection.await_frame((h2.PingFrame, h2.GoAwayFrame))
    server.await_metric("gemmd_connections", 1)
    assert server.http.metric("gemmd_queue_depth") == 0
    assert_product(server.stub.ModelInfer(request_for()))


def test_the_server_keeps_the_deadline(binary):
    with serving_grpc(binary, *HELD) as server, closing(Connection(server)) as connection:
        server.store_product()
        connection.begin(prefixed(), headers={"grpc-timeout": "300m"})
        fields, data = connection.answer()
        assert (fields["grpc-status"], data) == ("4", b"")
        assert server.http.metric("gemmd_queue_depth") == 0


def test_an_idle_connection_is_told_to_go(binary):
    with serving_grpc(binary, "--idle-timeout-s", "1") as server:
        with closing(Connection(server)) as connection:
            connection.begin(b"", STREAM, ends=False)
            frames = list(connection)
        (fields,) = (frame.fields for frame in frames if isinstance(frame, h2.HeadersFrame))
        assert fields["grpc-status"] == "14"
        assert "--idle-timeout-s" in fields["grpc-message"]
        assert [frame.error_code for frame in frames if isinstance(frame, h2.GoAwayFrame)] == [0]


def test_an_idle_connection_makes_room(binary):
    with (
        serving_grpc(binary, "--max-connections", "1") as server,
        closing(Connection(server)) as idle,
    ):
        idle.await_frame(h2.SettingsFrame)
        server.store_product()
        assert idle.await_frame(h2.GoAwayFrame).error_code == NO_ERROR


def test_a_stop_waits_for_an_answer_to_be_read(binary):
    with serving_grpc(binary) as server, closing(Connection(server, 1 << 30)) as connection:
        w = np.ones((3, 1 << 20), np.float32)
        server.store_product(w=w)
        connection.send(h2.WindowUpdateFrame(0, 1 << 30))
        connection.begin(prefixed())
        connection.await_frame(h2.HeadersFrame)
        os.kill(server.pid, signal.SIGTERM)
        frames = list(connection)
        data = b"".join(frame.data for frame in frames if isinstance(frame, h2.DataFrame))
        assert_product(pb.ModelInferResponse.FromString(data[5:]), w=w)
        assert frames[-1].fields == {"grpc-status": "0"}
        assert any(isinstance(frame, h2.GoAwayFrame) for frame in frames)
