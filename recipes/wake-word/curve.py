"""Train a model of each wake word, and draw its misses against its false alarms.

The corpus has a folder of clips for each word. The first clips are trained on, and the last are the
test. A word's false alarms are counted in the --other audio and in the other words' test clips.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
from matplotlib.figure import Figure
from sounds import Sound, write_sounds

import hmmdt
from hmmdt.corpus.folders import audio_files
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.records import Recording, Utterance
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.experiment.config import parse_assignments
from hmmdt.features.streams import analyse_streams, open_stream
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.pools import start_workers

SENSITIVITIES = (0.02, 0.1, 0.5, 0.9, 0.98)

Counts = dict[str, dict[object, list[int]]]  # by word and by setting, the detections in each sound


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run.sh", description=__doc__)
    add = parser.add_argument
    add("--corpus", type=Path, required=True, help="a folder of clips for each wake word")
    add("--other", type=Path, nargs="+", required=True, help="talk, noise and music to test on")
    add("--talk", type=Path, help="other talk to train on")
    add("--noise", type=Path, help="a recording to add to the test clips, at 10 dB")
    add("--clips", type=int, nargs="+", default=[5], help="how many to train on (default: 5)")
    add("--test-clips", type=int, default=150, help="how many to test on (default: 150)")
    add("--encoder", default="whisper-tiny", help="'' uses cepstra (default: whisper-tiny)")
    add("--from", dest="start", metavar="MODEL", help="add the clips to this model, such as en")
    add("--peers-python", type=Path, help="a Python that has what peers.py needs")
    add("--work", type=Path, default=Path("exp/wake-word"), help="(default: exp/wake-word)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="as for hmmdt train")
    return parser.parse_args()


def train(options: argparse.Namespace, word: str, clips: list[Path], talk: Path | None) -> Path:
    """Run `hmmdt train`, and return its folder."""
    folder = options.work / f"{word}-{len(clips)}{'-talk' if talk else ''}"
    utterances = [Utterance(path.stem, Recording(str(path.absolute())), (word,)) for path in clips]
    write_directory(folder / "data", utterances)
    encoder = None if options.start else options.encoder
    hmmdt.train(
        folder / "data", folder / "exp", background=talk, encoder=encoder, from_model=options.start,
        settings=parse_assignments(options.set), overwrite=True,
    )  # fmt: skip
    return folder / "exp"


@one_blas_thread()
def detections(models: list[hmmdt.Model], sound: Sound) -> np.ndarray:
    """Return what `hmmdt decode --sensitivity` would count, of shape (models, SENSITIVITIES).

    The models have the same front end, so it runs only once for all of them.
    """
    counts, segments = np.zeros((len(models), len(SENSITIVITIES)), int), None
    seconds = soundfile.info(sound.path).duration
    for m, model in enumerate(models):
        if sound.is_trial and (sound.word,) != model.words:
            continue
        pipelines = [Pipeline(model, DecodingGraph.of(model, sensitivity=s)) for s in SENSITIVITIES]
        first, stream = pipelines[0], open_stream(model.front_end, sound.path, None)
        segments = segments or list(analyse_streams(model.front_end, [stream], first.segmentation))
        decoders = [pipeline.online_decoder() for pipeline in pipelines]
        for _, (frames, timing), scores in first.scored(segments, {}):
            counts[m] += [len(decoder.hear(timing, frames.times, scores)) for decoder in decoders]
        counts[m] += [len(decoder.end(seconds)) for decoder in decoders]
    return counts


def peer_counts(options: argparse.Namespace, peer: str, sounds: list[Sound]) -> Counts:
    """Run a peer. It is slow, so its counts are kept; delete them if the sounds change."""
    kept, words = options.work / f"{peer}.json", {sound.word for sound in sounds} - {""}
    if not kept.exists():
        command = [options.peers_python, Path(__file__).with_name("peers.py"), peer]
        paths = [sound.path for sound in sounds]
        kept.write_bytes(subprocess.check_output([*command, ",".join(sorted(words)), *paths]))
    return json.loads(kept.read_text())


def errors(sounds: list[Sound], word: str, counts: list[int]) -> tuple[float, float]:
    """Return a word's misses in percent, and its false alarms an hour."""
    pairs = list(zip(sounds, counts, strict=True))
    found = [count > 0 for sound, count in pairs if sound.is_trial and sound.word == word]
    others = [(sound, count) for sound, count in pairs if not sound.is_trial and sound.word != word]
    hours = sum(soundfile.info(sound.path).duration for sound, _ in others) / 3600
    return 100 - 100 * float(np.mean(found)), sum(count for _, count in others) / hours


def report(sounds: list[Sound], words: list[str], spotters: dict[str, Counts], path: Path) -> None:
    """Print a table of every spotter at each of its settings, and draw the curves."""
    figure = Figure((4 * len(words), 3.6), layout="constrained")
    plots = dict(zip(words, figure.subplots(1, len(words), squeeze=False)[0], strict=True))
    print(f"| Spotter | Setting | {' | '.join(words)} | Mean |\n{'|---' * (len(words) + 3)}|")
    for number, (name, counts) in enumerate(spotters.items()):
        curves = {
            word: np.array([errors(sounds, word, each) for each in by_setting.values()])
            for word, by_setting in counts.items()
        }
        for word, curve in curves.items():
            plots[word].plot(curve[:, 1], curve[:, 0], "o-", color=f"C{number}", label=name)
        means = [np.mean(list(curves.values()), axis=0)] if len(curves) == len(words) else [None]
        for row, setting in enumerate(next(iter(counts.values()), ())):
            columns = [*map(curves.get, words), *means]
            cells = ["" if c is None else f"{c[row, 0]:.1f}%, {c[row, 1]:.1f}" for c in columns]
            print(f"| {name} | {setting} | {' | '.join(cells)} |")
    for word, plot in plots.items():
        plot.set(title=word, xlabel="False alarms an hour", ylabel="Missed %", xscale="symlog")
        plot.set(xlim=(-0.1, None), ylim=(-0.5, None))
    plots[words[0]].legend(fontsize="small")
    figure.savefig(path, dpi=90)


def main() -> None:
    options = parse_options()
    folders = sorted(path for path in options.corpus.glob("*") if path.is_dir())
    clips = {folder.name: sorted(audio_files(folder)) for folder in folders}
    needed = max(options.clips) + options.test_clips
    if min(map(len, clips.values()), default=0) < needed:
        sys.exit(f"error: {options.corpus} needs a folder of {needed} clips for each word")
    tested = {word: paths[-options.test_clips :] for word, paths in clips.items()}
    sounds = write_sounds(options.work / "sounds", tested, options.other, options.noise)

    setups = [(count, options.talk) for count in options.clips]
    setups += [(min(options.clips), None)] if options.talk else []
    trained = {
        (f"{count} clips, {'with' if talk else 'no'} talk", word): hmmdt.load_model(
            train(options, word, paths[:count], talk)
        )
        for count, talk in setups
        for word, paths in clips.items()
    }
    for word in clips if options.start else ():
        typed = hmmdt.load(options.start, grammar=[word]).model
        trained["typed", word] = replace(typed, grammar="word")

    with start_workers() as workers:
        count_in = partial(detections, list(trained.values()))
        counts = np.array(list(workers.for_python().map(count_in, sounds)))
    spotters: dict[str, Counts] = {}
    for (name, word), by_setting in zip(trained, counts.transpose(1, 2, 0).tolist(), strict=True):
        spotters.setdefault(name, {})[word] = dict(zip(SENSITIVITIES, by_setting, strict=True))
    for peer in ("Porcupine", "openWakeWord") if options.peers_python else ():
        spotters[peer] = peer_counts(options, peer, sounds)

    hours = sum(soundfile.info(sound.path).duration for sound in sounds if not sound.word) / 3600
    print(f"Missed, and false alarms an hour in the other words and {hours:.1f} hours more\n")
    report(sounds, list(clips), spotters, options.work / "curve.png")


if __name__ == "__main__":
    try:
        main()
    except hmmdt.InputError as error:
        sys.exit(f"error: {error}")
