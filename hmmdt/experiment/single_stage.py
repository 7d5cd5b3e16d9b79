"""The commands that run one stage for one system: features, train-ml and train-mce."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import save_model
from hmmdt.corpus import kaldi
from hmmdt.corpus.records import references_of
from hmmdt.evaluation.error_rates import score
from hmmdt.experiment.checks import check, check_lexicons
from hmmdt.experiment.config import Config
from hmmdt.experiment.corpora import Corpora
from hmmdt.experiment.folder import Folder
from hmmdt.experiment.parts import read_parts, training_paths
from hmmdt.experiment.records import System
from hmmdt.experiment.split_data import SplitData
from hmmdt.experiment.splits import single_split, split_after
from hmmdt.experiment.stages import Plan, Stage
from hmmdt.experiment.systems import Trainer
from hmmdt.settings import Settings
from hmmdt.support import archive
from hmmdt.support.errors import refuse
from hmmdt.support.files import write
from hmmdt.support.progress import log
from hmmdt.support.workers import Workers
from hmmdt.training.discriminative.catalogue import code_digest
from hmmdt.training.discriminative.interface import Criterion


def ml_system(config: Config) -> Settings:
    """The system that speaks for the config's early stages."""
    return config.systems.get("ml") or next(iter(config.systems.values()))


def _refuse_repeats(config: Config) -> None:
    if config.data.folds:
        cause = "asks for cross-validation, but this command makes one result"
        raise refuse("data.folds", cause, "Use `hmmdt run`, or pass --set data.folds=0")
    if config.data.seeds > 1:
        cause = "asks for several seeds, but this command makes one result"
        raise refuse("data.seeds", cause, "Use `hmmdt run`, or pass --set data.seeds=1")


def features_stage(
    config: Config, folder: Folder, workers: Workers, allow_pipes: bool
) -> dict[str, float]:
    """Make the folder a DATA with cached features, for dev and test too. Returns its size."""
    _refuse_repeats(config)
    (data,) = map(Path, training_paths(config.data))
    transcribed = not kaldi.is_directory(data) or (data / "text").exists()
    corpora = Corpora(read_parts(config.data, allow_pipes, transcribed), folder.path, workers)
    front_end = corpora.front_end(ml_system(config).features)
    check(corpora, front_end, config.data, has_phones=True)  # it may be for either
    utterances = corpora.parts["train"].utterances
    folder.begin(archive.digest("features", [utterance.id for utterance in utterances]))
    files = kaldi.directory_files(utterances)
    if background := corpora.parts["train"].background:
        files[kaldi.BACKGROUND] = "".join(f"{path}\n" for path in background)
    for name, text in files.items():
        write(folder.output(name), text)
    folder.publish(complete=True)
    for name in set(kaldi.FILES) - files.keys():
        (folder.path / name).unlink(missing_ok=True)
    folder.prune(corpora.cache_keys())
    return corpora.size("train", front_end)


def _finish(trainer: Trainer, system: System) -> dict[str, Any]:
    folder, split = trainer.folder, trainer.data.split
    summary = {
        "model": str(folder.path / "model.npz"),
        "dev": trainer.evaluator.dev_score(system.dev_hypotheses).as_dict()
        if split.can_tune
        else None,
        "no_gain": system.no_gain,
    }
    if split.test:
        summary["test"] = score(
            references_of(split.test), trainer.test(system).hypotheses
        ).as_dict()
    save_model(folder.output("model.npz"), system.model)
    folder.publish(complete=True)
    folder.prune(trainer.data.corpora.cache_keys())
    return summary


def ml_stage(config: Config, folder: Folder, workers: Workers, allow_pipes: bool) -> dict[str, Any]:
    """Write model.npz. Returns its path, and its errors on dev and test."""
    _refuse_repeats(config)
    config.refuse_unused(but_for_section="discriminative")
    if config.unused:
        log.warning(f"Not used until train-mce: {', '.join(config.unused)}")
    settings = ml_system(config)
    parts = read_parts(
        config.data, allow_pipes, with_background=settings.ml.background_mixtures > 0
    )
    lexicons = check_lexicons(parts, [settings])
    corpora = Corpora(parts, folder.path, workers)
    front_end = corpora.front_end(settings.features)
    check(corpora, front_end, config.data, bool(settings.ml.lexicon))
    folder.begin(archive.digest(Stage.TRAIN_ML.code, lexicons, settings, corpora.digest(front_end)))
    split = single_split(corpora.parts, corpora.fingerprints(front_end))
    data = SplitData(
        corpora,
        split,
        settings.examples,
        settings.seed,
        front_end,
        settings.ml.background_mixtures > 0,
    )
    trainer = Trainer(data, settings, config.data.model_units, folder, Plan())
    system = trainer.ml()
    if not settings.discriminative.is_on:
        system = trainer.final(system)
    elif settings.examples.final_pass:
        log.info("examples.final_pass waits for train-mce, which needs dev unheard")
    return _finish(trainer, system)


def refuse_changes_to(model: Model, overrides: Mapping[str, Any]) -> None:
    """Raise if an override asks for something else than the model was made with."""
    fixed = {f"features.{key}": value for key, value in model.front_end.describe().items()}
    fixed |= {f"ml.{key}": value for key, value in model.training.get("ml", {}).items()}
    fixed |= {"decoding.grammar": model.grammar, "decoding.bigram": model.word_pairs is not None}
    fixed |= {"data.units": model.units}
    for key in sorted(fixed.keys() & overrides.keys()):
        if overrides[key] != fixed[key]:
            cause = f"'{key}' is {fixed[key]} in the model, and train-mce cannot change it"
            raise refuse("--set", cause, "Give it to train-ml instead")


def discriminative_stage(
    config: Config,
    settings: Settings,
    start: Model,
    folder: Folder,
    workers: Workers,
    allow_pipes: bool,
    function: Criterion | None,
) -> dict[str, Any]:
    """Like `ml_stage`, on from a model."""
    _refuse_repeats(config)
    config.refuse_unused()
    listed = msgspec.structs.replace(
        config.data,
        units=start.units,
        source="audio" if start.front_end.sample_rate else "features",
    )
    corpora = Corpora(
        read_parts(listed, allow_pipes, with_background=start.has_background), folder.path, workers
    )
    check(corpora, start.front_end, listed, start.phones is not None)
    split = split_after(start, corpora.parts, corpora.fingerprints(start.front_end))
    code = Stage.TRAIN_MCE.code, code_digest(settings.discriminative, function)
    first = System(start, archive.digest(start))
    folder.begin(archive.digest(code, settings, first.key, corpora.digest(start.front_end)))
    data = SplitData(
        corpora,
        split,
        settings.examples,
        settings.seed,
        start.front_end,
        start.has_background,
        start.words,
    )
    trainer = Trainer(data, settings, start.units, folder, Plan(), function)
    return _finish(trainer, trainer.final(trainer.discriminative(first), first))
