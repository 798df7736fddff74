"""A silent stranger loses its connection. A caller with a token may pause."""

import asyncio
import socket

import pytest

from minicluster.dfs.serving import Exchange, serve_http


@pytest.mark.parametrize(
    "opening", [b"", b"GET / HT", b"POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf"]
)
def test_only_a_trusted_connection_outlasts_a_silence(monkeypatch, opening):
    timeouts = []

    def handle(http):
        if http.bearer:
            http.trust()
            timeouts.append(http.connection.gettimeout())
        http.reply()

    async def answer_to(address, request):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(request)
        try:
            return await reader.read(12)
        finally:
            writer.close()

    async def visit():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            serving = asyncio.create_task(serve_http(listener, handle))
            known = b"GET / HTTP/1.1\r\nAuthorization: Bearer x\r\n\r\n"
            assert await answer_to(listener.getsockname(), known) == b"HTTP/1.1 200"
            monkeypatch.setattr(Exchange, "timeout", 0.05)
            assert await answer_to(listener.getsockname(), opening) == b""
            serving.cancel()

    asyncio.run(asyncio.wait_for(visit(), 30))
    assert timeouts == [None]
