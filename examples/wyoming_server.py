#!/usr/bin/env python3
"""Speech to text for Home Assistant, over the Wyoming protocol. Needs wyoming.

The protocol has no passwords, so it listens on loopback unless --uri says otherwise.
"""

import argparse
import asyncio
from functools import partial

from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.event import Event
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.server import AsyncEventHandler, AsyncServer

import hmmdt

RATE = 16000
MOST_BYTES = 60 * 2 * RATE  # a minute, for one request


class Handler(AsyncEventHandler):
    def __init__(self, recognizer: hmmdt.Recognizer, language: str, reader, writer) -> None:
        read = reader.readexactly

        async def bounded(count: int) -> bytes:  # an event says itself how much is to be read
            if count > MOST_BYTES:
                raise ConnectionError("the event is too large")
            return await read(count)

        reader.readexactly = bounded
        super().__init__(reader, writer)
        self.recognizer, self.language = recognizer, language
        self.begin()

    def begin(self) -> None:
        self.listener = self.recognizer.listen(RATE)
        self.converter = AudioChunkConverter(rate=RATE, width=2, channels=1)
        self.results: list[hmmdt.Result] = []
        self.bytes = 0

    async def handle_event(self, event: Event) -> bool:
        """Returns whether the connection stays open."""
        if Describe.is_type(event.type):
            about = {"name": "hmmdt", "attribution": Attribution("hmmdt", ""), "installed": True}
            about |= {"description": "Your own words", "version": hmmdt.__version__}
            model = AsrModel(**about, languages=[self.language])
            await self.write_event(Info(asr=[AsrProgram(**about, models=[model])]).event())
        elif AudioStart.is_type(event.type):
            self.begin()
        elif AudioChunk.is_type(event.type):
            chunk = AudioChunk.from_event(event)
            self.bytes += 2 * RATE * chunk.seconds
            if self.bytes > MOST_BYTES:
                return False
            audio = self.converter.convert(chunk).audio
            self.results += await asyncio.to_thread(self.listener.feed, audio)
        elif AudioStop.is_type(event.type):
            self.results += await asyncio.to_thread(self.listener.flush)
            text = " ".join(result.text for result in self.results if result.words)
            await self.write_event(Transcript(text).event())
            self.begin()
        return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--grammar")
    parser.add_argument("--language", default="en", help="What to tell Home Assistant")
    parser.add_argument("--uri", default="tcp://127.0.0.1:10300")
    arguments = parser.parse_args()
    recognizer = hmmdt.load(arguments.model, grammar=arguments.grammar)
    asyncio.run(
        AsyncServer.from_uri(arguments.uri).run(partial(Handler, recognizer, arguments.language))
    )
