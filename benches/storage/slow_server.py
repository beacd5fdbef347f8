"""Serves a folder on loopback, 50 ms late. It prints its address, and ends with its input."""

import asyncio
import os
import re
import sys
from pathlib import Path


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while request := (await reader.readuntil(b"\r\n\r\n")).decode():
            method, name, _ = request.split(" ", 2)
            await asyncio.sleep(0.05)
            path = Path(sys.argv[1], name.lstrip("/"))
            size, part = path.stat().st_size, re.search(r"bytes=(\d+)-(\d+)", request)
            first, last = (int(part[1]), int(part[2])) if part else (0, size - 1)
            status = f"206 Part\r\nContent-Range: bytes {first}-{last}/{size}" if part else "200 OK"
            writer.write(
                f"HTTP/1.1 {status}\r\nContent-Length: {last + 1 - first}\r\n\r\n".encode()
            )
            if method == "GET":
                with path.open("rb") as file:
                    await asyncio.get_running_loop().sendfile(
                        writer.transport, file, first, last + 1 - first
                    )
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def main() -> None:
    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    # asyncio would print a traceback for each open connection.
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main())
