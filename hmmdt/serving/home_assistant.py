"""The Wyoming protocol, by which Home Assistant asks for speech to text and for wake words."""

import asyncio
from contextlib import closing, suppress
from typing import Any

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event, Eventable, async_read_event, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info, WakeModel, WakeProgram
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect, Detection, NotDetected

from hmmdt.corpus.words import canonical
from hmmdt.decoding.live import Listener
from hmmdt.decoding.results import Result
from hmmdt.serving.service import LONGEST_FILE, LONGEST_WAIT, Service, check_chunk, silent_client
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.progress import log
from hmmdt.support.source import VERSION

MOST_WAKE_WORDS = 100  # phrases of the grammar that are offered one by one
ANY_PHRASE = "hmmdt"  # the one wake word that is offered if there are more


def description(service: Service, language: str) -> Info:
    """Return what the server says of itself. Each phrase of its grammar is a wake word."""

    def about(name: str) -> dict[str, Any]:
        origin = {"attribution": Attribution("hmmdt", ""), "version": VERSION}
        return {"name": name, "description": name, "installed": True} | origin

    names = service.spotter.phrases(MOST_WAKE_WORDS) or [ANY_PHRASE]
    wake_words = [WakeModel(**about(name), languages=[language], phrase=name) for name in names]
    return Info(
        asr=[
            AsrProgram(**about("hmmdt"), models=[AsrModel(**about("hmmdt"), languages=[language])])
        ],
        wake=[WakeProgram(**about("hmmdt"), models=wake_words)],
    )


class _LimitedReader:
    """A reader that refuses an event that says it is very large, before any of it is read."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self.readline = reader.readline
        self._reader = reader

    async def readexactly(self, size: int) -> bytes:
        check_chunk(size)
        return await self._reader.readexactly(size)


class _Connection:
    """One client. `Transcribe` or `Detect` says what it wants of the audio that follows."""

    def __init__(self, service: Service, info: Info, writer: asyncio.StreamWriter) -> None:
        self._service = service
        self._info = info
        self._writer = writer
        self._wake_words: set[str] | None = None  # None while it wants speech to text
        self._begin()

    def _begin(self) -> None:
        self._listener: Listener | None = None
        self._converter = AudioChunkConverter(width=2, channels=1)
        self._rate = 0
        self._seconds = 0.0
        self._texts: list[str] = []
        self._has_detected = False

    async def handle(self, event: Event) -> None:
        """Answer one event. Those of other kinds are ignored, as the protocol asks."""
        if Describe.is_type(event.type):
            await self._send(self._info)
        elif Ping.is_type(event.type):
            await self._send(Pong(Ping.from_event(event).text))
        elif Transcribe.is_type(event.type):
            self._wake_words = None
        elif Detect.is_type(event.type):
            offered = [model.name for model in self._info.wake[0].models]
            self._wake_words = set(map(canonical, Detect.from_event(event).names or offered))
        elif AudioStart.is_type(event.type):
            self._begin()
        elif AudioChunk.is_type(event.type):
            await self._hear(self._converter.convert(AudioChunk.from_event(event)))
        elif AudioStop.is_type(event.type):
            await self._finish()

    async def _hear(self, chunk: AudioChunk) -> None:
        if self._listener is None:
            recognizer = await self._service.recognizer()
            if self._wake_words is not None:
                recognizer = self._service.spotter
            self._listener = await self._service.run(recognizer.listen, chunk.rate)
            self._rate = chunk.rate
        if chunk.rate != self._rate:
            raise refuse("The audio", "changes its sample rate", "Send audio-start first")
        self._seconds += chunk.seconds
        if self._wake_words is None and self._seconds > LONGEST_FILE:
            raise refuse(
                "The audio", f"is longer than {LONGEST_FILE} s", "Send one command at a time"
            )
        await self._take(await self._service.run(self._listener.feed, chunk.audio))

    async def _take(self, results: list[Result]) -> None:
        for result in (result for result in results if result.words):
            if self._wake_words is None:
                self._texts.append(result.text)
            elif ANY_PHRASE in self._wake_words or canonical(result.text) in self._wake_words:
                name = ANY_PHRASE if ANY_PHRASE in self._wake_words else result.text
                self._has_detected = True
                await self._send(Detection(name, round(1000 * result.words[-1].end)))

    async def _finish(self) -> None:
        if self._listener:
            await self._take(await self._service.run(self._listener.flush))
        if self._wake_words is None:
            await self._send(Transcript(" ".join(self._texts)))
        elif not self._has_detected:
            await self._send(NotDetected())
        self._begin()

    async def _send(self, message: Eventable) -> None:
        await async_write_event(message.event(), self._writer)


async def serve_client(
    service: Service, info: Info, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    """Answer one client until it leaves. If it does wrong, tell it so and close the connection."""
    limited: Any = _LimitedReader(reader)
    connection = _Connection(service, info, writer)
    # The task is cancelled when the server stops, and asyncio would log that as an error.
    with closing(writer), suppress(ConnectionError, asyncio.CancelledError):
        try:
            with service.client():
                while event := await asyncio.wait_for(async_read_event(limited), LONGEST_WAIT):
                    await connection.handle(event)
            return
        except InputError as error:
            problem = error
        except TimeoutError:
            problem = silent_client()
        except (ConnectionError, asyncio.IncompleteReadError):
            return
        except Exception as error:  # the library's readers fail in many ways on a damaged event
            log.warning(f"A Wyoming client's event failed: {error!r}")
            problem = refuse("The event", f"cannot be read ({error!r})", "Check the client")
        await async_write_event(Error(str(problem)).event(), writer)
