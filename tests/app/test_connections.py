"""What one connection can and cannot do, before any key is checked."""

import http.client
import json
import resource
import socket
from contextlib import ExitStack, closing, suppress

import pytest

from tests.support.server import Server
from tests.support.shop import history, running
from whyrec.app import protocol

START = b"GET /health/live HTTP/1.1\r\nHost: localhost\r\n"
UPGRADE = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}


def connect(client):
    return socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10)


def read_until_closed(connection):
    received = b""
    with suppress(ConnectionError):
        while more := connection.recv(2**16):
            received += more
    return received


@pytest.mark.parametrize(
    "headers",
    [b"X-A: b\r\n" * 300, b"X-A: b\r\n" * 300 + b"\r\n", b"X-A: " + b"b" * 10**5 + b"\r\n\r\n"],
    ids=["many, unfinished", "many", "long"],
)
def test_headers_past_the_limit_are_refused(reader, headers):
    with connect(reader) as connection:
        connection.sendall(START + headers)
        assert read_until_closed(connection).startswith(b"HTTP/1.1 431")


@pytest.mark.parametrize(
    "start",
    [
        START,
        b"POST /feedback HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n",
    ],
    ids=["header", "trailer"],
)
def test_an_endless_header_is_cut_off(reader, start):
    with connect(reader) as connection, pytest.raises(ConnectionError):
        connection.sendall(start + b"X-A: " + b"b" * 2**25)


@pytest.mark.parametrize(
    "sent",
    [
        [b""],
        [b"GET / HTTP/1.1\r\nHo"],
        [b"POST /feedback HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n["],
        [START + b"\r\n", b"\r\n"],
        [START + b"Content-Length: 1\r\n\r\n", b"x"],
    ],
    ids=["silent", "half a head", "half a body", "blank line", "body after the answer"],
)
def test_a_connection_that_does_not_finish_its_request_is_closed(reader, monkeypatch, sent):
    monkeypatch.setattr(protocol, "REQUEST_SECONDS", 0.5)
    with connect(reader) as connection:
        connection.settimeout(4)  # Below the time for which an idle connection is kept.
        for number, part in enumerate(sent):
            assert not number or connection.recv(2**16).startswith(b"HTTP/1.1 200")
            connection.sendall(part)
        assert b"HTTP/1.1 200" not in read_until_closed(connection)


def test_silent_connections_give_way_when_descriptors_run_short(artifacts):
    with Server(artifacts) as server, ExitStack() as held:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (160, 160))
        for _ in range(200):
            held.enter_context(connect(server.http))
            assert server.http.get("/health/live").status_code == 200
        with connect(server.http) as connection:
            connection.sendall(START + b"Connection: close\r\n\r\n")
            assert read_until_closed(connection).startswith(b"HTTP/1.1 200")


def test_an_offer_to_upgrade_is_declined_and_its_body_is_read(artifacts):
    """Java's default client makes this offer on plain HTTP."""
    with running(artifacts) as client:
        with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
            for item, wrap in (("1", bytes), ("2", lambda body: iter([body]))):
                body = json.dumps({"user": "ada", "item": item, "type": "like"}).encode()
                headers = UPGRADE | {"Content-Type": "application/json"}
                connection.request("POST", "/feedback", wrap(body), headers)
                assert json.load(connection.getresponse())["accepted"] == 1
            connection.request("GET", "/recommend/ada", headers=UPGRADE)
            assert json.load(connection.getresponse())["source"] == "personal"
        assert history(client, "ada") == {"1": "like", "2": "like"}
