"""A short run of `make soak`, and proof that it notices a stale answer."""

import os
import signal
import socket

import pytest

from loadtest.service import HOST, PATIENCE_SECONDS
from tests.soak.driver import Driver, SoakError
from tests.soak.soak import Mix, serve, soak


def test_answers_are_right_and_nothing_is_left_over(binary, tmp_path, capsys):
    soak(binary, tmp_path, Mix(seed=1), requests=4000, seconds=PATIENCE_SECONDS)
    assert "every answer right" in capsys.readouterr().out


def test_close_that_comes_with_half_of_the_headers_is_noticed(binary, tmp_path):
    with serve(binary, tmp_path) as server, socket.socket() as client:
        # While gemmd is stopped, the bytes and the close become one event.
        os.kill(server.pid, signal.SIGSTOP)
        try:
            os.waitpid(server.pid, os.WUNTRACED)
            client.connect((HOST, server.port))
            client.sendall(b"POST /v1/matmul HTTP/1.1\r\nHost")
            client.shutdown(socket.SHUT_WR)
        finally:
            os.kill(server.pid, signal.SIGCONT)
        client.settimeout(2)
        assert client.recv(1) == b""


def test_answer_from_before_a_change_is_caught(gemmd):
    mix, driver = Mix(seed=1), Driver(gemmd.port)
    driver.run(mix.rewind(), 1, PATIENCE_SECONDS)
    for timeline in mix.timelines:
        timeline.begun = timeline.done = 1
        users = [case for case in mix.stored if case.timeline is timeline]
        with pytest.raises(SoakError, match="but expected"):
            driver.run(users, 1, PATIENCE_SECONDS)
