"""The figures for phone models in docs/accuracy.md."""

import ctypes
from ctypes.util import find_library
from typing import NamedTuple

import numpy as np
import soundfile

import hmmdt
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.pronunciations import read_lexicon
from hmmdt.corpus.records import Recording, Utterance
from measure.accuracy import held_out, wer
from measure.harness import Setup, table

VOICES = [f"en-us+{variant}" for variant in ("m1", "m2", "m3", "m4", "f1", "f2", "f3", "f4")]
SENTENCES, WORDS, WORDS_A_SENTENCE = 480, 400, 5
WORD_EVENT, PHONE_EVENT = 1, 7


def new_words(setup: Setup) -> None:
    """A model of speechocean's sentences, on commands that it knows only from the lexicon."""
    data, out = setup.data / "speechocean", setup.work / "speechocean-encoder"
    if not (out / "model.npz").exists():
        settings = {
            "ml.lexicon": str(data / "lexicon.txt"),
            "ml.mixtures": 8,
            "scenes.hours": 0.3,
        }
        hmmdt.train_ml(
            data / "train", out, dev=data / "dev", config="encoder.toml", settings=settings
        )
    test = held_out(setup, "commands")
    recognizer = hmmdt.load(out, grammar=sorted({u.words[0] for u in test}))
    heard = [recognizer.recognize(u.recording.path).text for u in test]
    table("Word errors in percent", ["The commands, from a phrase list"], [[wer(test, heard)]])


class _Event(ctypes.Structure):
    """espeak_EVENT."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("kind", "message", "place", "length", "ms", "sample")),
        ("user", ctypes.c_void_p),
        ("name", ctypes.c_char * 8),
    )


class Spoken(NamedTuple):
    """For each word, its phones with their starts in seconds."""

    samples: np.ndarray
    words: list[list[tuple[str, float]]]


class Synthesiser:
    """espeak-ng's library, which tells when each phone begins."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(find_library("espeak-ng"))
        self.rate = self._library.espeak_Initialize(2, 0, None, 1)  # synchronous, with phone events
        arguments = ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.POINTER(_Event)
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, *arguments)(self._take)
        self._library.espeak_SetSynthCallback(self._callback)

    def _take(self, samples, count: int, events) -> int:
        self._samples += samples[:count] if samples else []
        for event in events:
            if not event.kind:
                break
            if event.kind == WORD_EVENT:
                self._words.append([])
            elif event.kind == PHONE_EVENT and self._words and event.name[:1] not in b"_;":
                self._words[-1].append((event.name.decode(), event.ms / 1000))
        return 0

    def say(self, text: str, voice: str) -> Spoken:
        self._samples, self._words = [], []
        self._library.espeak_SetVoiceByName(voice.encode())
        self._library.espeak_Synth(
            text.encode(), ctypes.c_size_t(len(text) + 1), 0, 1, 0, 0, None, None
        )
        return Spoken(np.array(self._samples) / 32768, [own for own in self._words if own])


def boundaries(setup: Setup) -> None:
    """Train on synthetic speech, and align it, as one does with a forced aligner."""
    rng, voice, folder = np.random.default_rng(0), Synthesiser(), setup.work / "boundaries"
    folder.mkdir(exist_ok=True)
    long_words = [
        w
        for w in read_lexicon(setup.data / "speechocean/lexicon.txt")
        if len(w) > 3 and w.isalpha()
    ]
    vocabulary, utterances, truth, lines = rng.choice(long_words, WORDS), [], {}, set()
    lead = 0.2  # seconds of pause at each end
    for number in range(SENTENCES):
        words, speaker = (
            rng.choice(vocabulary, WORDS_A_SENTENCE).tolist(),
            VOICES[number % len(VOICES)],
        )
        samples, said = voice.say(" ".join(words), speaker)
        if len(said) == len(words):  # it joins a few pairs
            samples = np.pad(samples, int(lead * voice.rate))
            soundfile.write(
                path := folder / f"{number}.wav",
                samples + rng.normal(0, 0.001, len(samples)),
                voice.rate,
            )
            utterances.append(Utterance(str(number), Recording(str(path)), tuple(words), speaker))
            truth[str(number)] = [[lead + start for _, start in own] for own in said]
            lines |= {
                " ".join([w, *(f"/{p.encode().hex()}" for p, _ in own)])
                for w, own in zip(words, said, strict=True)
            }
    write_directory(folder / "data", utterances)
    (folder / "lexicon").write_text("\n".join(sorted(lines)))
    rows = []
    for context in ("monophone", "triphone"):
        settings = {"ml.lexicon": str(folder / "lexicon"), "ml.context": context}
        hmmdt.train_ml(folder / "data", folder / context, settings=settings, overwrite=True)
        gaps = []
        for result in hmmdt.load(folder / context).align_data(folder / "data", confidence=False):
            for word, starts in zip(result.words, truth[result.id], strict=True):
                found = [p.start for p in result.phones if word.start <= p.start < word.end]
                # A pronunciation of another length has all its boundaries wrong.
                gaps += (
                    np.abs(np.subtract(found, starts)).tolist()
                    if len(found) == len(starts)
                    else [1] * len(starts)
                )
        rows.append(
            [context, len(gaps), 100 * np.mean(np.array(gaps) <= 0.030), 1000 * np.median(gaps)]
        )
    table(
        "Phone starts on synthetic speech",
        ["Model", "Phones", "% within 30 ms", "Median gap, ms"],
        rows,
    )
