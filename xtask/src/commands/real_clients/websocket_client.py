"""Checks the echo at the URL that it is given, and then waits for the server to close."""

import asyncio
import os
import sys

import websockets


async def main():
    async with websockets.connect(sys.argv[1], max_size=None) as socket:
        for message in ["hello", os.urandom(2_000_000), *map(str, range(200))]:
            await socket.send(message)
            assert await socket.recv() == message
        await (await socket.ping())
        print("echoed", flush=True)
        await socket.wait_closed()
        print("closed with", socket.close_code)


asyncio.run(main())
