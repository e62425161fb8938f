"""Places an order over the WebSocket that the first argument names, and prints what comes."""
import asyncio
import sys

import websockets


async def trade():
    async with websockets.connect(sys.argv[1]) as socket:
        await socket.send('{"op": "buy", "amount": 3}')
        async for message in socket:
            print("got", message)
    print("went on after", socket.close_code)


asyncio.run(trade())
