"""examples/, on loopback with real clients."""

import asyncio
import json
import runpy
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext, suppress
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
import soxr
from conftest import RATE, ROOT, samples_of
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from wyoming.asr import Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info


@pytest.fixture(scope="module")
def chunks(clip):
    raw = (soxr.resample(samples_of(clip), RATE, 16000) * 30000).astype("<i2").tobytes()
    return [raw[start : start + 1600] for start in range(0, len(raw), 1600)]


@contextmanager
def serving(script, model, option):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        ROOT / "examples" / script,
        model,
        option.format(port),
        "--grammar=4",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            server.kill()


def test_the_service(experiment, clip, chunks):
    def post(body, **headers):
        try:
            return json.load(urlopen(Request(f"http://127.0.0.1:{port}/recognize", body, headers)))
        except HTTPError as error:
            return error.code

    with (
        serving("service.py", experiment, "--port={}") as port,
        open(clip.recording.path, "rb") as file,
    ):
        assert post(file.read())["text"] == " ".join(clip.words)
        assert (post(b"<html>"), post(b"", Origin="http://localhost")) == (400, 403)
        with connect(f"ws://127.0.0.1:{port}/listen?rate=16000", proxy=None) as client:
            for message in (*chunks, "end"):
                client.send(message)
            *guesses, final = map(json.loads, client)
        assert final["text"] == " ".join(clip.words)
        assert guesses
        assert all(guess.keys() == {"id", "partial"} for guess in guesses)
        with (
            connect(f"ws://127.0.0.1:{port}/listen", proxy=None) as client,
            pytest.raises(ConnectionClosed),
        ):
            client.send(bytes(300_000))
            client.recv()


def test_the_wyoming_server(experiment, clip, chunks):
    async def ask(port, chunks):
        async with AsyncTcpClient("127.0.0.1", port) as client:
            await client.write_event(Describe().event())
            assert Info.from_event(await client.read_event()).asr[0].models[0].languages == ["en"]
            audio = [AudioChunk(16000, 2, 1, chunk) for chunk in chunks]
            try:
                for message in (AudioStart(16000, 2, 1), *audio, AudioStop()):
                    await client.write_event(message.event())
                answer = await client.read_event()
            except ConnectionError:
                return None
            return answer and Transcript.from_event(answer).text

    with serving("wyoming_server.py", experiment, "--uri=tcp://127.0.0.1:{}") as port:
        assert asyncio.run(ask(port, chunks)) == " ".join(clip.words)
        with suppress(ConnectionError):
            assert asyncio.run(ask(port, [bytes(2_000_000)])) is None


def test_the_microphone_example_with_a_recording_as_its_device(
    experiment, clip, chunks, monkeypatch, capsys
):
    waiting = [*chunks, *[np.zeros(800, "i2").tobytes()] * 10]

    def read(_):
        if not waiting:
            raise KeyboardInterrupt
        return waiting.pop(0), False

    device = SimpleNamespace(
        RawInputStream=lambda *_, **__: nullcontext(SimpleNamespace(read=read))
    )
    monkeypatch.setitem(sys.modules, "sounddevice", device)
    runpy.run_path(ROOT / "examples/microphone.py")["main"](experiment, "4")
    assert capsys.readouterr().out.split() == list(clip.words)
