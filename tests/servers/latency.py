"""A relay that delays each request, in a process of its own so that it shares no GIL."""

import asyncio
import sys
import time
from contextlib import contextmanager, suppress

from tests.servers.jars import CACHE
from tests.servers.process import HOST, free_ports, listening, serving


@contextmanager
def delayed(upstream_port, seconds, folder):
    """Yields the relay's URL. It suits requests that arrive in one piece, as a GET does.

    It logs the time and size of all that passes, for `traffic`.
    """
    [port] = free_ports(1)
    command = [sys.executable, "-m", __name__, *map(str, (port, upstream_port, seconds))]
    with serving(command, folder, lambda: listening(port), env={"PYTHONPATH": CACHE.parent}):
        yield f"http://{HOST}:{port}"


def traffic(folder, since, seconds):
    """How many requests ran one after another since a `time.time()`, and the bytes of all replies.

    Requests that start within the relay's delay of one another cannot have waited for each other.
    """
    rounds, size, round_start = 0, 0, 0
    for line in (folder / "server.log").read_text().splitlines():
        at, delay, length = map(float, line.split())
        if at >= since and not delay:
            size += length
        elif at >= max(since, round_start + seconds):
            rounds, round_start = rounds + 1, at
    return rounds, size


async def _copy(reader, writer, seconds):
    with suppress(OSError):
        while data := await reader.read(1 << 20):
            print(time.time(), seconds, len(data), flush=True)
            await asyncio.sleep(seconds)
            writer.write(data)
            await writer.drain()
    writer.close()


async def _serve(port, upstream_port, seconds):
    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(HOST, upstream_port)
        await asyncio.gather(
            _copy(from_client, to_server, seconds), _copy(from_server, to_client, 0)
        )

    await (await asyncio.start_server(relay, HOST, port, backlog=1024)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
