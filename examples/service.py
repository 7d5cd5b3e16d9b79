#!/usr/bin/env python3
"""An HTTP and WebSocket service. Needs aiohttp. It has no passwords, so it listens on loopback.

POST /recognize        with an audio file as the body; answers with its words as JSON
GET  /listen?rate=N    a WebSocket: send 16-bit mono as binary messages, and then the text "end"
"""

import argparse
import asyncio

from aiohttp import WSMsgType, web

import hmmdt

LARGEST_BODY, LARGEST_MESSAGE = 10_000_000, 256_000  # bytes
LONGEST_FILE, IDLE = 600, 30  # seconds
MOST_CLIENTS = 16

recognizer: hmmdt.Recognizer
places = asyncio.Semaphore(MOST_CLIENTS)


@web.middleware
async def guard(request: web.Request, handler) -> web.StreamResponse:
    if "Origin" in request.headers:  # any web page could otherwise reach a service on loopback
        raise web.HTTPForbidden(text="Browsers are not served")
    if places.locked():
        raise web.HTTPServiceUnavailable(text="Too many clients")
    async with places:
        try:
            return await handler(request)
        except (hmmdt.InputError, ValueError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None


async def recognize(request: web.Request) -> web.Response:
    content = await asyncio.wait_for(request.read(), IDLE)
    result = await asyncio.to_thread(recognizer.recognize, content, longest=LONGEST_FILE)
    return web.json_response(result.as_dict())


async def listen(request: web.Request) -> web.WebSocketResponse:
    listener = recognizer.listen(int(request.query.get("rate", 16000)), partial=True)
    socket = web.WebSocketResponse(max_msg_size=LARGEST_MESSAGE, receive_timeout=IDLE)
    await socket.prepare(request)
    async for message in socket:
        if message.type != WSMsgType.BINARY:
            break
        for result in await asyncio.to_thread(listener.feed, message.data):
            await socket.send_json(result.as_dict(live=True))
    for result in () if socket.closed else await asyncio.to_thread(listener.flush):
        await socket.send_json(result.as_dict(live=True))
    await socket.close()
    return socket


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("--grammar")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8765)
    arguments = parser.parse_args()
    recognizer = hmmdt.load(arguments.model, grammar=arguments.grammar)
    application = web.Application(client_max_size=LARGEST_BODY, middlewares=[guard])
    application.add_routes([web.post("/recognize", recognize), web.get("/listen", listen)])
    web.run_app(application, host=arguments.host, port=arguments.port)
