"""peers.py PEER WORDS FILE...: count another spotter's detections in 16 kHz WAV files.

PEER is Porcupine or openWakeWord, and WORDS are separated by commas. It prints JSON: for each of
those words that the peer knows, and each of its settings, the number of detections in each file.
Needs: pvporcupine==1.9.5 openwakeword==0.4.0 soundfile.
"""

import json
import sys
from collections import Counter

import numpy as np
import soundfile


def frames(path, size):
    """Cut a file into frames, with a second of silence after it for a late detection."""
    samples = np.pad(soundfile.read(path, dtype="int16")[0], (0, 16000))
    return samples[: len(samples) // size * size].reshape(-1, size)


def porcupine(words, paths):
    import pvporcupine

    words = [word for word in words if word in pvporcupine.KEYWORDS]
    counts = {word: {} for word in words}
    for sensitivity in (0.2, 0.5, 0.8) if words else ():
        for path in paths:
            engine = pvporcupine.create(keywords=words, sensitivities=[sensitivity] * len(words))
            heard = Counter(map(engine.process, frames(path, engine.frame_length).tolist()))
            engine.delete()
            for number, word in enumerate(words):
                counts[word].setdefault(sensitivity, []).append(heard[number])
    return counts


def open_wake_word(words, paths):
    import openwakeword

    counts = {}
    for word in set(words) & openwakeword.models.keys():
        engine = openwakeword.Model([openwakeword.models[word]["model_path"]])
        counts[word] = {threshold: [] for threshold in (0.9, 0.5, 0.1)}
        for path in paths:
            scores = np.array([max(engine.predict(f).values()) for f in frames(path, 1280)])
            for threshold, by_file in counts[word].items():
                # Frames of 80 ms that pass within a second of each other are one detection.
                passed = np.flatnonzero(scores >= threshold)
                by_file.append(int(np.sum(np.diff(passed, prepend=-100) > 12)))
    return counts


if __name__ == "__main__":
    peer, words, *paths = sys.argv[1:]
    spot = {"Porcupine": porcupine, "openWakeWord": open_wake_word}[peer]
    print(json.dumps(spot(words.split(","), paths)))
