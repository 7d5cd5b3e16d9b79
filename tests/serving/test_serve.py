"""`hmmdt serve`, on loopback with real clients."""

import asyncio
import json
import re
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
import numpy as np
import pytest
import soundfile
import soxr
import websocket
from conftest import RATE, cli, samples_of
from playwright.sync_api import expect, sync_playwright
from websockets.sync.client import connect
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.wake import Detect, Detection, NotDetected

from hmmdt.serving import service


class Server(NamedTuple):
    port: int
    wyoming_port: int


@contextmanager
def serving(model, *options, stop=signal.SIGINT):
    """Run the command until `stop`. Whatever the clients did, it must have logged no traceback."""
    command = ["hmmdt", "serve", model, "--port=0", "--wyoming-port=0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            lines = (line for line in process.stderr if "://127.0.0.1:" in line)
            wyoming_port, port = (int(next(lines).rpartition(":")[2]) for _ in range(2))
            yield Server(port, wyoming_port)
            process.send_signal(stop)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(experiment):
    with serving(experiment, "--grammar=4", "--allow-host=speech.test") as running:
        yield running


@pytest.fixture(scope="module")
def wav(clip):
    return Path(clip.recording.path).read_bytes()


def chunks_of(samples):
    raw = (soxr.resample(samples, RATE, 16000) * 30000).astype("<i2").tobytes()
    return [raw[start : start + 1600] for start in range(0, len(raw), 1600)]


@pytest.fixture(scope="module")
def chunks(clip):
    return chunks_of(samples_of(clip))


def post(server, body, query="", **headers):
    connection = HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", f"/recognize?{query}", body, headers)
    with connection.getresponse() as reply:
        text = reply.read().decode()
        return reply.status, json.loads(text) if "json" in reply.headers["Content-Type"] else text


def stream(server, messages, query=""):
    with connect(f"ws://127.0.0.1:{server.port}/listen?{query}", proxy=None) as client:
        for message in messages:
            client.send(message)
        replies = []
        while not replies or "error" not in replies[-1]:
            if (reply := next(iter(client), None)) is None:
                break
            replies.append(json.loads(reply))
        return replies


def test_a_file_gives_what_decode_prints(server, experiment, clip, wav, chunks):
    printed = cli("decode", experiment, clip.recording.path, "--grammar=4", "--json", "--nbest=2")
    assert post(server, wav, "nbest=2") == (200, json.loads(printed.stdout) | {"id": ""})
    assert post(server, b"".join(chunks), "rate=16000&format=text") == (200, f"audio {clip.text}\n")


def test_a_request_brings_its_own_grammar(server, clip, wav, tmp_path):
    first, *rest = clip.words
    grammar = f"public <pin> = (oh | {first.upper()}) {{first}} {' '.join(rest)};"

    async def post_form():
        form = aiohttp.FormData(
            {"audio": BytesIO(wav), "grammar": BytesIO(grammar.encode("utf-8-sig"))}
        )
        url = f"http://127.0.0.1:{server.port}/recognize"
        async with aiohttp.request("POST", url, data=form) as reply:
            return await reply.json()

    for result in (asyncio.run(post_form()), post(server, wav, f"grammar={quote(grammar)}")[1]):
        assert (result["rule"], result["slots"]) == ("pin", {"first": first.upper()})

    (tmp_path / "phrases").write_text(clip.text)  # it is text, and never the name of a file
    assert "has no word" in post(server, wav, f"grammar={tmp_path}/phrases")[1]["error"]


@pytest.mark.parametrize(
    ("body", "query", "status", "cause"),
    [
        (b"<html>", "", 400, "is not audio"),
        (bytes(service.LARGEST_FILE + 1), "", 413, "limit"),
        (bytes(4000 * (service.LONGEST_FILE + 1)), "rate=2000", 400, "too long"),
        (None, "nbest=many", 400, "nbest"),
        (None, "nbest=1000", 400, "at most 100"),
        (None, "grammer=4", 400, "unknown field `grammer`"),
        (None, "grammar=public%20<a>=(;", 400, "grammar:1: is not JSGF"),
        (None, "grammar=" + "o" * (service.LARGEST_GRAMMAR + 1), 400, "limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_told_why(server, wav, body, query, status, cause):
    got, reply = post(server, body or wav, query)
    assert got == status and cause in reply["error"]


def test_only_other_sites_pages_are_refused(server, wav):
    own, rebound = f"127.0.0.1:{server.port}", f"other.test:{server.port}"
    for status, headers in (
        (200, {"Origin": f"http://{own}"}),
        (200, {"Host": "speech.test", "Origin": "https://speech.test"}),
        (403, {"Origin": "http://other.test"}),
        (403, {"Origin": "http://127.0.0.1:1"}),
        (403, {"Origin": "null"}),
        (403, {"Host": rebound, "Origin": f"http://{rebound}"}),
    ):
        assert post(server, wav, **headers)[0] == status
    websocket.create_connection(f"ws://{own}/listen", http_no_proxy=["*"]).close()
    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
        websocket.create_connection(
            f"ws://{own}/listen", origin="http://other.test", http_no_proxy=["*"]
        )


def test_a_stream_has_partial_results_and_may_change_its_grammar(server, clip, chunks):
    settings = json.dumps({"grammar": f"public <a> = ({clip.text}) {{all}};"})
    messages = [*chunks, settings, '{"partial": false}', *chunks, "end"]
    *partials, first, ready, _, second = stream(server, messages)
    assert partials and all(partial.keys() == {"id", "partial"} for partial in partials)
    assert (first["text"], ready["ready"], second["slots"]) == (clip.text, True, {"all": clip.text})


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (bytes(service.LARGEST_CHUNK + 2), "smaller pieces"),
        ("[" * 9999, "JSON"),
        ('{"rate": 0}', "sample rate"),
    ],
    ids=["large", "text", "rate"],
)
def test_a_bad_message_is_told_why(server, message, cause):
    (reply,) = stream(server, [message])
    assert cause in reply["error"]


def test_many_streams_get_their_own_words(server, utterances):
    chosen = [u for u in utterances if len(u.words) == 4][:20]

    def texts(utterance):
        messages = [*chunks_of(samples_of(utterance)), "end"]
        return [reply.get("text") for reply in stream(server, messages, "partial=false")]

    with ThreadPoolExecutor(20) as threads:
        assert list(threads.map(texts, chosen)) == list(map(texts, chosen))


def test_clients_that_vanish_give_back_their_places(server, wav, chunks):
    with ExitStack() as stack:
        url = f"ws://127.0.0.1:{server.port}/listen"
        clients = [
            websocket.create_connection(url, http_no_proxy=["*"])
            for _ in range(service.MOST_CLIENTS)
        ]
        for client in clients:
            stack.callback(client.shutdown)  # with no closing message
        status, reply = post(server, b"")
        assert status == 503 and "64 clients" in reply["error"]
        clients[0].send_binary(b"".join(chunks))
    half_requests = (
        b"POST /recognize HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nRIFF",
        b"\xff\r\n\r\n",
    )
    for port in server:
        for content in (*half_requests, b'{"type": "audio-chunk", "payload_length": 9}\n', b"[]\n"):
            with socket.create_connection(("127.0.0.1", port)) as client:
                client.sendall(content)
    for _ in range(100):
        if (status := post(server, wav)[0]) != 503:
            break
        time.sleep(0.1)
    assert status == 200


def ask(server, *messages):
    """Send Wyoming messages, and return the first answer."""

    async def exchange():
        async with AsyncTcpClient("127.0.0.1", server.wyoming_port) as client:
            for message in messages:
                await client.write_event(message if isinstance(message, Event) else message.event())
            return await asyncio.wait_for(client.read_event(), 60)

    return asyncio.run(exchange())


def as_audio(chunks):
    return AudioStart(16000, 2, 1), *(AudioChunk(16000, 2, 1, chunk) for chunk in chunks)


def test_home_assistant_gets_a_transcript(server, clip, chunks):
    assert Info.from_event(ask(server, Describe())).asr[0].models[0].languages == ["en"]
    answer = ask(server, Transcribe(language="en"), *as_audio(chunks), AudioStop())
    assert Transcript.from_event(answer).text == clip.text
    assert "cannot be read" in Error.from_event(ask(server, Event("audio-chunk", {"rate": 1}))).text
    with socket.create_connection(("127.0.0.1", server.wyoming_port)) as client:
        client.sendall(b'{"type": "audio-chunk", "payload_length": 999999999}\n')
        assert b"the limit is" in client.makefile("rb").read()


def test_home_assistant_gets_a_wake_word_while_the_stream_goes_on(
    experiment, clip, chunks, tmp_path
):
    phrase, other = clip.text.title(), "Nine Nine Nine"
    (tmp_path / "wake.jsgf").write_text(f"public <wake> = {phrase} | {other};")
    spoken = as_audio([*chunks, *[bytes(1600)] * 30])
    with serving(experiment, "--grammar", tmp_path / "wake.jsgf") as server:
        (program,) = Info.from_event(ask(server, Describe())).wake
        assert {model.name for model in program.models} == {phrase, other}
        for names in (None, [phrase]):  # Home Assistant never sends audio-stop here
            detection = Detection.from_event(ask(server, Detect(names), *spoken))
            assert detection.name == phrase and 500 < detection.timestamp < 50 * len(chunks)
        assert NotDetected.is_type(ask(server, Detect([other]), *spoken, AudioStop()).type)


def test_it_stops_cleanly_with_clients_connected(experiment, chunks):
    with ExitStack() as clients, serving(experiment, stop=signal.SIGTERM) as server:
        clients.enter_context(socket.create_connection(("127.0.0.1", server.wyoming_port)))
        stream = clients.enter_context(connect(f"ws://127.0.0.1:{server.port}/listen", proxy=None))
        stream.send(b"".join(chunks))
        assert stream.recv()


def test_a_port_in_use_is_named(server, experiment):
    done = cli("serve", experiment, f"--port={server.port}", "--wyoming-port=0", status=1)
    assert f"127.0.0.1:{server.port}: cannot be opened" in done.stderr


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_shows_what_the_microphone_hears(server, clip, tmp_path):
    samples = soxr.resample(np.pad(samples_of(clip), (RATE, RATE)), RATE, 48000)
    soundfile.write(tmp_path / "microphone.wav", samples, 48000)
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]
    flags.append(f"--use-file-for-fake-audio-capture={tmp_path / 'microphone.wav'}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, requested = browser.new_page(), []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(own := f"http://127.0.0.1:{server.port}/")
        expect(page.locator("#grammar")).to_have_value("4")
        page.click("#listen")
        page.fill("#grammar", "<img src=x> banana")
        expect(page.locator("#error")).to_contain_text("the model has no word '<img'")

        page.fill("#grammar", f"public <pin> = ({clip.text}) {{all:<b>bold</b>}};")
        heard = page.locator("#results li", has_text="all: <b>bold</b>").first
        expect(heard).to_contain_text(re.compile(r"\d+%\s*".join(clip.words)), timeout=60_000)
        expect(page.locator("#error, main img, main b")).to_have_text([""])
        assert all(url.startswith(own) for url in requested)
