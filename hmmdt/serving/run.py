"""Opening the server's ports, and serving until it is told to stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import NamedTuple

import numpy as np
from aiohttp import web
from aiohttp.http import HttpProcessingError

from hmmdt.serving import home_assistant
from hmmdt.serving.service import LARGEST_GRAMMAR, Defaults, Service
from hmmdt.serving.web import USUAL_RATE, application
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.progress import log

WYOMING_PORT = 10300  # where Home Assistant looks for speech to text by default
LONGEST_URL = 4 * LARGEST_GRAMMAR  # bytes; a grammar in a URL takes up to three for each of its own


class Address(NamedTuple):
    """Where the server listens, and the further host names that it answers to."""

    host: str
    port: int
    wyoming_port: int | None
    names: Sequence[str] = ()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """Return whether an error that aiohttp logs is worth showing. A client's faults are not."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, ConnectionError | HttpProcessingError | web.RequestPayloadError)


def _port_error(host: str, port: int, option: str, error: OSError) -> InputError:
    cause = f"cannot be opened ({error.strerror})"
    return refuse(f"{host}:{port}", cause, f"Choose another --host or {option}")


def _url(scheme: str, address: tuple[str, int]) -> str:
    host, port = address[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


async def _rehearse(service: Service, defaults: Defaults) -> None:
    """Decode some noise, so that wrong options fail now and the first client need not wait."""
    if not service.model.words:
        return
    recognizer = await service.recognizer()
    rate = USUAL_RATE if defaults.rate is None else defaults.rate
    listener = recognizer.listen(rate, partial=defaults.partial, nbest=defaults.nbest)
    listener.feed(np.random.default_rng(0).normal(size=rate))
    listener.flush()


async def serve(service: Service, defaults: Defaults, address: Address, language: str) -> None:
    """Serve until Ctrl-C or SIGTERM. Raise InputError if a port cannot be opened."""
    await _rehearse(service, defaults)
    machine = socket.gethostname()
    names = {
        n.lower() for n in ("localhost", machine, f"{machine}.local", address.host, *address.names)
    }
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        application(service, defaults, names),
        access_log=None,
        max_line_size=LONGEST_URL,
        shutdown_timeout=0.5,
    )
    async with AsyncExitStack() as stack:
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        port = WYOMING_PORT if address.wyoming_port is None else address.wyoming_port
        info = home_assistant.description(service, language)
        try:
            answer = partial(home_assistant.serve_client, service, info)
            wyoming = await asyncio.start_server(answer, address.host, port)
            stack.callback(wyoming.close)
            log.info(f"Wyoming is at {_url('tcp', wyoming.sockets[0].getsockname())}")
        except OSError as error:
            problem = _port_error(address.host, port, "--wyoming-port", error)
            if address.wyoming_port is not None:
                raise problem from None
            log.warning(f"Wyoming is off. {problem}")  # nobody asked for it, so the rest goes on
        try:
            await web.TCPSite(runner, address.host, address.port).start()
        except OSError as error:
            raise _port_error(address.host, address.port, "--port", error) from None
        log.info(f"The page is at {_url('http', runner.addresses[0])}")

        # A container's first process has no default handler for SIGTERM, and would ignore it.
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(stopped.set))
        await stopped.wait()
