"""A whole experiment: features, ML, discriminative training, decoding and the report."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from hmmdt import __version__, archive
from hmmdt.corpus import read_corpus
from hmmdt.corpus.records import Corpus, Utterance
from hmmdt.corpus.split import speaker_folds, split_dev
from hmmdt.errors import InputError, refuse, suggest
from hmmdt.experiment.config import Config
from hmmdt.experiment.folder import Folder
from hmmdt.experiment.material import Material
from hmmdt.experiment.results import Results, evaluate
from hmmdt.experiment.systems import Trained, Trainer
from hmmdt.files import write
from hmmdt.parallel import Workers
from hmmdt.progress import log
from hmmdt.settings import Data, Discriminative, Features

STAGES = ("features", "train-ml", "train-mce", "decode", "report")

Words = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Split:
    train: Sequence[Utterance]
    dev: Sequence[Utterance]
    test: Sequence[Utterance]


@dataclass(frozen=True)
class Decoded:
    words: Words
    seconds: float


def stage_number(stage: int | str) -> int:
    """Stages count from 1; recipes use 0 for preparing the data."""
    if str(stage).isdecimal():
        return int(stage)
    if stage not in STAGES:
        raise refuse(f"stage {stage}", "does not exist", suggest(str(stage), STAGES))
    return STAGES.index(str(stage)) + 1


def read_corpora(data: Data, allow_pipes: bool) -> dict[str, Corpus]:
    if not data.train:
        raise refuse("data.train", "is not set", "Pass --train DATA")
    paths = {"train": data.train, "dev": data.dev, "test": data.test}
    corpora = {k: read_corpus(Path(p), allow_pipes=allow_pipes) for k, p in paths.items() if p}
    if data.folds:  # pooled, so ids must differ between the sets too
        uses = Counter(u.id for corpus in corpora.values() for u in corpus.utterances)
        for part, corpus in corpora.items():
            corpus.utterances = [
                u._replace(id=f"{part}-" * (uses[u.id] > 1) + u.id) for u in corpus.utterances
            ]
    return corpora


def check(material: Material, features: Features) -> None:
    """What `hmmdt validate` does, and every training first."""
    if problems := material.problems(features):
        raise InputError(*problems)
    for note in material.notes():
        log.info(note)


def data_identity(material: Material, features: Features) -> object:
    return [
        (
            [(u.id, u.words, u.speaker) for u in corpus.utterances],
            material.store(part, features).contents.digests,
        )
        for part, corpus in material.corpora.items()
    ]


def splits(corpora: dict[str, Corpus], folds: int) -> list[Split]:
    if folds > 1:
        pool = sorted(
            (u for corpus in corpora.values() for u in corpus.utterances), key=lambda u: u.id
        )
        parts = speaker_folds(pool, folds)
        rests = [sorted(set(pool) - set(part), key=lambda u: u.id) for part in parts]
        return [Split(*split_dev(rest), part) for rest, part in zip(rests, parts, strict=True)]
    train, dev, test = (corpora.get(part, Corpus()).utterances for part in ("train", "dev", "test"))
    if not dev:
        train, dev = split_dev(train)
        log.info(f"Holding out {len(dev)} of {len(train) + len(dev)} utterances as the dev set")
    if not dev:
        log.warning("Too few recordings for a dev set: the dev figures are on the training data")
    return [Split(train, dev, test)]


def _baseline(config: Config, name: str) -> str | None:
    """The ML system that this one starts from, if it is listed; else the first system."""
    plain = {
        n: msgspec.structs.replace(s, discriminative=Discriminative())
        for n, s in config.systems.items()
    }
    starts = [
        n
        for n, s in config.systems.items()
        if s.discriminative.criterion == "ml" and plain[n] == plain[name]
    ]
    return next((n for n in (*starts, next(iter(config.systems))) if n != name), None)


def _decode_test(trainer: Trainer, trained: Trained, test: Sequence[Utterance]) -> Decoded:
    def make(_: object) -> Decoded:
        began = time.perf_counter()
        return Decoded(trainer.heard(trained.model, test), time.perf_counter() - began)

    data = trainer.material.dataset(test, trained.model.features, trained.model.words).identity()
    return trainer.folder.stage(archive.digest("test words", trained.key, data), Decoded, make)


@dataclass
class _Outcome:
    """One system's, over all the splits."""

    dev: list[Utterance] = field(default_factory=list)
    dev_words: Words = field(default_factory=dict)
    test_words: Words = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    record: dict[str, Any] = field(default_factory=dict)

    def add(self, trained: Trained, split: Split, prefix: str) -> None:
        """Ids take a prefix, because an utterance is in the dev set of many folds."""
        self.dev += [u._replace(id=prefix + u.id) for u in split.dev or split.train]
        self.dev_words |= {prefix + key: words for key, words in trained.dev_words.items()}
        self.seconds["train"] += trained.seconds
        no_gain = trained.details.get("no_gain", False) and self.record.get("no_gain", True)
        size = {"states": trained.model.hmms.states, "gaussians": len(trained.model.hmms.weights)}
        self.record = trained.details | size | {"no_gain": no_gain}


def run_experiment(
    config: Config, folder: Folder, workers: Workers, first: int, last: int, allow_pipes: bool
) -> Results | None:
    """Stages `first` to `last`. The results, if it gets as far as decoding."""
    began, features = time.perf_counter(), next(iter(config.systems.values())).features
    material = Material(read_corpora(config.data, allow_pipes), folder.path, workers)
    check(material, features)
    feature_seconds = time.perf_counter() - began
    folder.begin(
        archive.digest(config.systems, config.data.folds, data_identity(material, features))
    )
    write(folder.output("config.toml"), config.as_toml())
    if last < stage_number("train-ml"):
        return None

    parts = splits(dict(material.corpora), config.data.folds)
    outcomes = {name: _Outcome() for name in config.systems}
    trainers = {}
    for number, split in enumerate(parts, 1):
        for name, settings in config.systems.items():
            log.info(f"System {name}" + f", fold {number} of {len(parts)}" * (len(parts) > 1))
            trainer = Trainer(material, split.train, split.dev, settings, workers, folder)
            start = replace(trainer, may_train=first <= stage_number("train-ml")).ml()
            if settings.discriminative.criterion != "ml" and last < stage_number("train-mce"):
                continue
            trainer = replace(trainer, may_train=first <= stage_number("train-mce"))
            trained = trainer.final(trainer.discriminative(start))
            if len(parts) == 1:
                trained.model.save(folder.output(f"{name}/model.npz"))
            trainers[name], outcome = (trainer, split), outcomes[name]
            outcome.add(trained, split, f"{number}-" * (len(parts) > 1))
            if split.test and last >= stage_number("decode"):
                decoded = _decode_test(trainer, trained, split.test)
                outcome.test_words |= decoded.words
                outcome.seconds["decode_test"] += decoded.seconds
    if last < stage_number("decode"):
        return None

    test = [utterance for split in parts for utterance in split.test]
    results = _results(config, outcomes, test)
    results["seconds"] = {"features": feature_seconds}
    for name, outcome in outcomes.items():
        for part, heard in (("dev", outcome.dev_words), ("test", outcome.test_words)):
            if heard:
                lines = (" ".join([key, *words]) + "\n" for key, words in sorted(heard.items()))
                write(folder.output(f"{name}/{part}.hyp"), "".join(lines))
    best = results["best"]
    if len(parts) == 1:
        write(folder.output("model.npz"), (folder.path / best / "model.npz").read_bytes())
    write(folder.output("results.json"), json.dumps(results, indent=1))
    if last >= stage_number("report"):
        from hmmdt.experiment.details import gather_details
        from hmmdt.experiment.report import write_report

        trainer, split = trainers[best]
        outcome = outcomes[best]
        scored = (test, outcome.test_words) if test else (outcome.dev, outcome.dev_words)
        details = gather_details(trainer, split.test or split.dev or split.train, *scored)
        write(folder.output("details.json"), json.dumps(details))
        write_report(folder)
    folder.finish(material.files())
    return results


def _results(config: Config, outcomes: dict[str, _Outcome], test: Sequence[Utterance]) -> Results:
    systems: dict[str, Any] = {}
    for name, own in outcomes.items():
        baseline = _baseline(config, name)
        other = outcomes[baseline] if baseline else None
        systems[name] = {
            "dev": evaluate(own.dev, own.dev_words, other.dev_words if other else None)
        }
        if test:
            systems[name]["test"] = evaluate(
                test, own.test_words, other.test_words if other else None
            )
        systems[name] |= {"seconds": dict(own.seconds), "baseline": baseline} | own.record
    # In a tie the later system wins: it has the wider margin.
    best = min(
        reversed(systems),
        key=lambda name: (systems[name]["dev"]["wer"], systems[name]["dev"]["ser"]),
    )
    return {
        "version": __version__,
        "systems": systems,
        "best": best,
        "folds": config.data.folds * (config.data.folds > 1),
        "report": msgspec.to_builtins(config.report),
    }
