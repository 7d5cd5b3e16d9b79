"""The microphone example. `test_docs` runs the notebook."""

import runpy
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from conftest import RATE, ROOT, samples_of


@pytest.fixture(scope="module")
def chunks(clip):
    raw = (soxr.resample(samples_of(clip), RATE, 16000) * 30000).astype("<i2").tobytes()
    return [raw[start : start + 1600] for start in range(0, len(raw), 1600)]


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
