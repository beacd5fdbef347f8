"""Serves a folder on loopback, 50 ms late. It prints its address, and ends with its input.

It shares the cores with the loader, so it does as little as it can: one callback for each request.
"""

import asyncio
import functools
import mmap
import os
import re
import sys
from typing import Any


@functools.cache
def contents(name: str) -> memoryview:
    with open(sys.argv[1] + name, "rb") as file:
        if os.fstat(file.fileno()).st_size < 1 << 24:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))


class Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport, self.received = transport, b""

    def data_received(self, data: bytes) -> None:
        *requests, self.received = (self.received + data).split(b"\r\n\r\n")
        for request in requests:
            asyncio.get_running_loop().call_later(0.05, self.answer, request.decode())

    def answer(self, request: str) -> None:
        method, name, _ = request.split(" ", 2)
        body, status = contents(name), "200 OK"
        if part := re.search(r"bytes=(\d+)-(\d+)", request):
            status = f"206 Part\r\nContent-Range: bytes {part[1]}-{part[2]}/{len(body)}"
            body = body[int(part[1]) : int(part[2]) + 1]
        self.transport.write(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\n\r\n".encode())
        if method == "GET":
            self.transport.write(body)


async def main() -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
