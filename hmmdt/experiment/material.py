"""An experiment's recordings: checked once, and served as the datasets that each system needs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from hmmdt import audio
from hmmdt.corpus.records import Corpus, Utterance, speaker_numbers
from hmmdt.errors import Problem
from hmmdt.features.copies import ORIGINAL, TELEPHONE_RATE, Copy
from hmmdt.features.dataset import UNKNOWN, Dataset
from hmmdt.features.mfcc import HOP
from hmmdt.features.store import FOLDER, Store, extract
from hmmdt.parallel import Workers
from hmmdt.settings import Examples, Features
from hmmdt.words import fold, numbering

RATE_SAMPLE = 31


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:10]) + f" and {len(names) - 10} more" * (len(names) > 10)


class Material:
    def __init__(self, corpora: Mapping[str, Corpus], out: Path | None, workers: Workers) -> None:
        """`corpora` are named train, dev and test. The first one's rate is the default."""
        self.corpora, self._out, self._workers = corpora, out, workers
        self._stores: dict[tuple[str, Features, Copy], Store] = {}
        self._places = {
            utterance: (part, number)
            for part, corpus in reversed(list(corpora.items()))
            for number, utterance in enumerate(corpus.utterances)
        }

    @cached_property
    def _own_rate(self) -> int:
        utterances = next(iter(self.corpora.values())).utterances
        return audio.common_rate(
            u.recording for u in utterances[:: len(utterances) // RATE_SAMPLE + 1]
        )

    def resolved(self, features: Features) -> Features:
        return replace(features, rate=features.rate or self._own_rate)

    def store(self, part: str, features: Features, copy: Copy = ORIGINAL) -> Store:
        key = part, self.resolved(features), copy
        if key not in self._stores:
            corpus = self.corpora[part]
            self._stores[key] = extract(
                corpus.utterances,
                key[1],
                self._workers,
                copy=copy,
                folder=self._out and self._out / FOLDER,
                also_in=[corpus.folder / FOLDER] if corpus.folder else [],
            )
        return self._stores[key]

    def files(self) -> list[str]:
        return [store.rows for store in self._stores.values() if isinstance(store.rows, str)]

    def size(self, part: str, features: Features) -> dict[str, float]:
        utterances = self.corpora[part].utterances
        return {
            "utterances": len(utterances),
            "speakers": len({u.speaker for u in utterances if u.speaker}),
            "words": len({fold(word) for u in utterances for word in u.words or ()}),
            "seconds": round(float(self.store(part, features).contents.lengths.sum()) * HOP, 1),
        }

    def problems(self, features: Features) -> list[Problem]:
        """All that is wrong with the lists and the audio."""
        problems: list[Problem] = []
        trained_on: dict[int, Utterance] = {}
        for part, corpus in self.corpora.items():
            problems += corpus.problems
            if not corpus.utterances:
                continue
            index = self.store(part, features).contents
            problems += [corpus.utterances[n].blame(p) for n, p in index.problems.items()]
            for n in np.flatnonzero(index.lengths):
                utterance, digest = corpus.utterances[n], int(index.digests[n])
                if part != "test":
                    trained_on[digest] = utterance
                elif twin := trained_on.get(digest):
                    cause = f"is the same recording as '{twin.id}', which is used in training"
                    leak = Problem(
                        utterance.recording.path, cause, "Remove it from one of the sets"
                    )
                    problems.append(utterance.blame(leak))
        return problems

    def notes(self) -> list[str]:
        """What the user should know, though it stops nothing."""
        (_, train), *others = self.corpora.items()
        known = {fold(word) for u in train.utterances for word in u.words or ()}
        speakers, notes = {u.speaker for u in train.utterances if u.speaker}, []
        for part, corpus in others:
            if new := {w for u in corpus.utterances for w in u.words or () if fold(w) not in known}:
                notes.append(f"Words in {part} that training lacks count as errors: {_some(new)}")
            if both := speakers & {u.speaker for u in corpus.utterances}:
                notes.append(f"Speakers in both train and {part}: {_some(both)}")
        return notes

    def dataset(
        self,
        utterances: Sequence[Utterance],
        features: Features,
        vocabulary: Sequence[str],
        speakers: bool = True,
        copy: Copy = ORIGINAL,
    ) -> Dataset:
        parts, numbers = zip(*(self._places[u] for u in utterances), strict=True)
        sizes = {part: len(self.corpora[part].utterances) for part in dict.fromkeys(parts)}
        offsets = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
        stores = [(self.store(part, features, copy), size) for part, size in sizes.items()]
        whole = Dataset.join([Dataset.of(s, [""] * size, [UNKNOWN] * size) for s, size in stores])
        data = whole[np.array([offsets[part] for part in parts]) + numbers]
        known = numbering(vocabulary)
        transcripts = (
            tuple(known.get(fold(w), UNKNOWN) for w in u.words or ()) for u in utterances
        )
        data.table["id"] = [u.id for u in utterances]
        data.table["words"] = np.fromiter(transcripts, object)
        data.table["speaker"] = speaker_numbers(utterances) if speakers else UNKNOWN
        return data

    def training_set(
        self,
        utterances: Sequence[Utterance],
        features: Features,
        vocabulary: Sequence[str],
        examples: Examples,
        seed: int,
    ) -> Dataset:
        """With its altered copies, each of which counts as new speakers."""
        copies = [ORIGINAL, *(Copy(speed, noise=examples.noise) for speed in examples.speeds)]
        if examples.telephone and self.resolved(features).rate > TELEPHONE_RATE:
            copies.append(Copy(telephone=True, noise=examples.noise))
        parts = [
            self.dataset(utterances, features, vocabulary, examples.speakers, c) for c in copies
        ]
        rng = np.random.default_rng(seed)
        turns, words = rng.permutation(len(utterances)), parts[0].table["words"].copy()
        for wrong in np.flatnonzero(turns < examples.wrong_transcripts * len(turns)):
            others = [
                other for other in rng.choice(parts[0].table["words"], 20) if other != words[wrong]
            ]
            words[wrong] = next(iter(others), words[wrong])
        for number, part in enumerate(parts):
            part.table["words"] = words
            # Half of the utterances go without their speaker, as a lone file will when decoded.
            part.table["speaker"][(turns + number) % 2 == 1] = UNKNOWN
        data = Dataset.join(parts)
        usable = [UNKNOWN not in transcript for transcript in data.transcripts]
        return data[usable & (data.lengths > 0)]
