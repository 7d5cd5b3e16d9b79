"""HTTP for files, a WebSocket for live audio, and the page. docs/serving.md has the protocol."""

import asyncio
import ipaddress
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.http import HttpProcessingError

from hmmdt.decoding.live import Listener
from hmmdt.decoding.output import formatted
from hmmdt.decoding.results import Result
from hmmdt.serving import service as limits
from hmmdt.serving.service import Busy, Defaults, Service, check_chunk, silent_client
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import decode_text

PAGE = Path(__file__).with_name("page")
PAGE_FILES = {"/": "index.html", **{f"/{n}": n for n in ("page.css", "page.js", "microphone.js")}}
# The page loads nothing from elsewhere, and no other site may show it in a frame.
POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
USUAL_RATE = 16000  # Hz, of a stream that names none

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """What a request may choose."""

    nbest: int
    partial: bool
    format: Literal["text", "json", "ctm"]
    rate: int | None
    grammar: str = ""


def _settings(fields: Mapping[str, Any], defaults: Defaults) -> Settings:
    """Return a request's settings, with the server's where it gives none."""
    usual = {"rate": defaults.rate, "nbest": defaults.nbest, "partial": defaults.partial}
    try:
        return msgspec.convert({**usual, "format": defaults.form, **fields}, Settings, strict=False)
    except msgspec.ValidationError as error:
        remedy = f"Its settings may be {', '.join(Settings.__struct_fields__)}"
        raise refuse("The request", str(error), remedy) from None


def _error(status: int, error: InputError) -> web.Response:
    return web.json_response({"error": str(error)}, status=status)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _check_sender(request: web.Request, names: Collection[str]) -> None:
    """Raise InputError if another site's page may have sent the request.

    A browser names the page's site as the Origin. But a site can point its own name at this
    machine, so the name that was asked for must be one of ours too.
    """
    try:
        host = urlsplit(f"//{request.host}").hostname or ""
        origin = urlsplit(request.headers.get("Origin", f"//{request.host}")).netloc
    except ValueError:
        raise refuse("The request", "has a damaged Host or Origin", "Correct it") from None
    if not (host in names or _is_address(host)):
        remedy = "Use its IP address, or start it with --allow-host and that name"
        raise refuse(host, "is not a name that this server answers to", remedy)
    if origin.lower() != request.host.lower():
        raise refuse("The request", "comes from another site's page", "Use the server's own page")


async def _body(request: web.Request) -> tuple[bytes, dict[str, Any]]:
    """Return the audio in a request, and any other fields of its form."""
    if request.content_type != "multipart/form-data":
        return await request.read(), {}
    form: dict[str, Any] = {}
    for name, value in (await request.post()).items():
        if isinstance(value, web.FileField):
            with value.file as file:
                value = file.read()
        form[name] = (
            value if name == "audio" or isinstance(value, str) else decode_text(bytes(value), name)
        )
    if not isinstance(audio := form.pop("audio", None), bytes | bytearray):
        raise refuse("The form", "has no file called audio", "With curl, add -F audio=@take.wav")
    return bytes(audio), form


class _Stream:
    """One WebSocket. A message of settings ends the stream so far, and begins another."""

    def __init__(self, service: Service, defaults: Defaults, socket: web.WebSocketResponse) -> None:
        self._service = service
        self._defaults = defaults
        self._socket = socket
        self._listener: Listener | None = None
        self._form = defaults.form

    async def serve(self, query: Mapping[str, str]) -> None:
        """Answer the client's messages until it ends the stream or leaves."""
        fields: dict[str, Any] = dict(query)  # a message changes only the settings that it names
        async for message in self._socket:
            if message.type == WSMsgType.BINARY:
                check_chunk(len(message.data))
                if self._listener is None:
                    await self._begin(fields)
                assert self._listener is not None
                await self._send(await self._service.run(self._listener.feed, message.data))
            elif message.type == WSMsgType.TEXT:
                if self._listener:
                    await self._send(await self._service.run(self._listener.flush))
                if message.data == "end":
                    return
                fields |= self._fields(message.data)
                guesses = await self._begin(fields)
                await self._socket.send_json({"ready": True, "guesses": guesses})

    @staticmethod
    def _fields(text: str) -> dict[str, Any]:
        try:
            return msgspec.json.decode(text, type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError):
            remedy = "Send audio as binary messages"
            raise refuse("The message", 'is neither "end" nor an object in JSON', remedy) from None

    async def _begin(self, fields: Mapping[str, Any]) -> str:
        """Begin a stream with these settings, and return the pronunciations that were guessed."""
        settings = _settings(fields, self._defaults)
        recognizer = await self._service.recognizer(settings.grammar)
        self._form = settings.format
        listen = partial(
            recognizer.listen,
            USUAL_RATE if settings.rate is None else settings.rate,
            partial=settings.partial and self._form != "ctm",
            nbest=settings.nbest,
        )
        self._listener = await self._service.run(listen)
        return recognizer.guesses

    async def _send(self, results: list[Result]) -> None:
        for result in results:
            await self._socket.send_str(formatted(result, self._form, live=True).rstrip("\n"))


def application(service: Service, defaults: Defaults, names: Collection[str]) -> web.Application:
    """Return the web application, which answers to these host names and to any IP address."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _check_sender(request, names)
        except InputError as error:
            return _error(403, error)
        try:
            with service.client():
                return await handler(request)
        except InputError as error:
            return _error(503 if isinstance(error, Busy) else 400, error)
        except web.HTTPRequestEntityTooLarge:
            cause = f"has more than {limits.LARGEST_FILE:,} bytes, which is the limit"
            return _error(413, refuse("The request", cause, "Send it over the WebSocket"))
        except TimeoutError:
            cause = f"took more than {limits.LONGEST_WAIT} s to arrive"
            return _error(408, refuse("The request", cause, "Send it over the WebSocket"))

    async def page(request: web.Request) -> web.StreamResponse:
        headers = {"Content-Security-Policy": POLICY, "Cache-Control": "no-cache"}
        return web.FileResponse(PAGE / PAGE_FILES[request.path], headers=headers)

    async def info(_: web.Request) -> web.StreamResponse:
        model = service.model
        record = {
            "grammar": service.grammar_text,
            "words": model.words,
            "any_words": bool(model.phones),
        }
        return web.json_response(record)

    async def recognize(request: web.Request) -> web.StreamResponse:
        try:
            audio, form = await asyncio.wait_for(_body(request), limits.LONGEST_WAIT)
        except (ValueError, LookupError, HttpProcessingError, web.RequestPayloadError) as error:
            raise refuse("The request", f"is damaged ({error})", "Send it again") from None
        settings = _settings({**request.query, **form}, defaults)
        recognizer = await service.recognizer(settings.grammar)
        call = partial(recognizer.recognize, nbest=settings.nbest, longest=limits.LONGEST_FILE)
        result = await service.run(call, audio, settings.rate)
        if settings.format == "json":
            return web.json_response(result.as_dict())
        return web.Response(text=formatted(replace(result, id="audio"), settings.format))

    async def listen(request: web.Request) -> web.StreamResponse:
        # aiohttp closes the socket on a far larger message. Below that, the client is told why.
        socket = web.WebSocketResponse(
            max_msg_size=4 * limits.LARGEST_CHUNK,
            receive_timeout=limits.LONGEST_WAIT,
            compress=False,
        )
        with suppress(ConnectionError):  # the client has left
            await socket.prepare(request)
            try:
                await _Stream(service, defaults, socket).serve(request.query)
            except (InputError, TimeoutError) as error:
                cause = error if isinstance(error, InputError) else silent_client()
                await socket.send_json({"error": str(cause)})
                await socket.close(code=WSCloseCode.POLICY_VIOLATION)
            await socket.close()
        return socket

    app = web.Application(client_max_size=limits.LARGEST_FILE, middlewares=[guard])
    app.add_routes([web.get(path, page) for path in PAGE_FILES])
    app.add_routes(
        [web.get("/info", info), web.post("/recognize", recognize), web.get("/listen", listen)]
    )
    return app
