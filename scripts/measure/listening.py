"""The figures for live and noisy audio in docs/accuracy.md."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import hmmdt
from hmmdt.corpus.folders import audio_files
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Utterance
from measure import scene
from measure.accuracy import RATE, best, held_out, room_tone, wer
from measure.harness import PARTS, Setup, table

SCENE_SECONDS, BACKGROUND_SENTENCES = 3600, 290  # the latter last 20 minutes
PINS = 60


def _other_clips(setup: Setup, name: str) -> list[Path]:
    return audio_files(Path(held_out(setup, "commands")[0].recording.path).parents[1] / name)


def _talk(setup: Setup, third: int) -> list[Utterance]:
    """Return a third of speechocean's speakers, without the sentences that hold a command."""
    talk = [u for part in PARTS for u in read_corpus(setup.data / "speechocean" / part).checked()]
    talk = scene.without_words(talk, {w for u in held_out(setup, "commands") for w in u.words})
    speakers = sorted({u.speaker for u in talk})[third::3]
    return [u for u in talk if u.speaker in speakers]


def write_scene(setup: Setup, path: Path) -> list[scene.Command]:
    """Write an hour of the test commands, among talk and noises that training does not hear."""
    commands, noises = held_out(setup, "commands"), _other_clips(setup, "_silence_")[1::2]
    return scene.make_scene(path, commands, _talk(setup, 2), noises, SCENE_SECONDS, seed=1)


def spotting(setup: Setup) -> None:
    """A third of speechocean's speakers are training's background, and another the scene's."""
    heard, data, path = _talk(setup, 0), setup.data / "commands", setup.work / "scene.wav"
    write_directory(
        setup.work / "talk", heard[:: len(heard) // BACKGROUND_SENTENCES][:BACKGROUND_SENTENCES]
    )
    truth = write_scene(setup, path)

    def with_talk(encoder: str | None) -> hmmdt.Recognizer:
        out = setup.work / f"commands-{encoder or 'cepstra'}-talk"
        if not (out / "model.npz").exists():
            options = {"encoder": encoder, "background": setup.work / "talk", "overwrite": True}
            hmmdt.train(data / "train", out, dev=data / "dev", **options)
        return hmmdt.load(out, reject=True)

    rows = []
    for name, recognizer in {
        "Default decoding": best(setup, "commands"),
        "`--reject`": best(setup, "commands", reject=True),
        "Also 20 minutes of `--background`": with_talk(None),
        "Also `--encoder whisper-tiny`": with_talk("whisper-tiny"),
    }.items():
        began = time.process_time()
        result = recognizer.recognize(path)
        load = 100 * (time.process_time() - began) / result.seconds
        rows.append([name, *scene.tally(truth, result)[:3], load])
    header = ["", "Missed %", "False alarms an hour", "Right % over 0.9", "% of a core"]
    table(f"An hour with {len(truth)} commands", header, rows)


def rejection(setup: Setup) -> None:
    test, plain = held_out(setup, "commands"), best(setup, "commands")
    groups = {
        "Noise": _other_clips(setup, "_silence_"),
        "Other words": _other_clips(setup, "_unknown_"),
        "Right answers": [
            u.recording.path for u in test if (plain.recognize(u.recording.path).text,) == u.words
        ],
    }
    rows = [
        [
            name,
            *(
                100 * np.mean([not recognizer.recognize(p).words for p in own])
                for own in groups.values()
            ),
        ]
        for name, recognizer in (
            ("Default", plain),
            ("`--reject`", best(setup, "commands", reject=True)),
        )
    ]
    table(
        "Clips that give no words, in percent",
        ["", *(f"{n} ({len(g)})" for n, g in groups.items())],
        rows,
    )


def strings_of_four(clips: list[Utterance]) -> Iterator[tuple[np.ndarray, tuple[str, ...]]]:
    """Yield the samples and words of four commands by one speaker, with gaps of up to 0.6 s."""
    rng = np.random.default_rng(0)
    speakers = [u.speaker for u in clips if sum(other.speaker == u.speaker for other in clips) >= 4]
    for _ in range(PINS):
        speaker = rng.choice(speakers)
        own = [u for u in clips if u.speaker == speaker]
        own, parts = [own[n] for n in rng.choice(len(own), 4, replace=False)], []
        for u in own:
            clip = soundfile.read(u.recording.path, dtype="float32")[0]
            loud = np.flatnonzero(np.abs(clip - clip.mean()) > 0.05 * np.abs(clip).max())
            parts += [
                clip[max(loud[0] - RATE // 10, 0) : loud[-1] + RATE // 10],
                room_tone(clip, rng.uniform(0, 0.4)),
            ]
        samples = np.concatenate([*parts, room_tone(clip, 3)]).astype("f4")
        yield samples, tuple(u.words[0] for u in own)


def pins(setup: Setup) -> None:
    """Strings of four commands under the grammar 4, as files and live."""
    recognizer, test = best(setup, "commands", grammar="4"), held_out(setup, "commands")
    said, in_files, live, delays = [], [], [], []
    for number, (samples, words) in enumerate(strings_of_four(test)):
        said.append(test[0]._replace(id=str(number), words=words))
        in_files.append(recognizer.recognize(samples, RATE).text)
        listener, results = recognizer.listen(RATE), []
        for start in range(0, len(samples), 320):
            for result in listener.feed(samples[start : start + 320]):
                results.append(result)
                delays += [(start + 320) / RATE - word.end for word in result.words[-1:]]
        live.append([r.text for r in (*results, *listener.flush()) if r.kind == "final"])
    right = [
        sum(text.split() == list(u.words) for u, text in zip(said, texts, strict=True))
        for texts in (in_files, map(" ".join, live))
    ]
    invented = sum(max(len(own) - 1, 0) for own in live)
    header = [
        "Right as files",
        "Right live",
        "Extra strings",
        "Live WER",
        "Median delay, s",
        "90% within, s",
    ]
    row = [*right, invented, wer(said, [*map(" ".join, live)]), *np.quantile(delays, [0.5, 0.9])]
    table(f"{PINS} strings of four commands", header, [row])
