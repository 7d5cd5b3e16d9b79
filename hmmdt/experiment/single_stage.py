"""The commands that run one stage for one system: features, train-ml and train-mce."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import save_model
from hmmdt.corpus import kaldi
from hmmdt.corpus.records import Utterance, references_of
from hmmdt.corpus.split import phones_of, words_of
from hmmdt.evaluation.error_rates import score
from hmmdt.experiment.checks import check
from hmmdt.experiment.config import Config
from hmmdt.experiment.corpora import Corpora
from hmmdt.experiment.lexicons import Lexicons
from hmmdt.experiment.parts import read_parts, training_paths
from hmmdt.experiment.records import Hypotheses, System
from hmmdt.experiment.split_data import SplitData
from hmmdt.experiment.splits import CAVEATS, single_split, split_after
from hmmdt.experiment.stages import Plan, Stage
from hmmdt.experiment.systems import Trainer
from hmmdt.experiment.workspace import Workspace
from hmmdt.settings import Settings
from hmmdt.support import archive
from hmmdt.support.errors import refuse
from hmmdt.support.files import write
from hmmdt.support.outputs import Outputs
from hmmdt.support.progress import log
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


def features_stage(config: Config, space: Workspace) -> dict[str, float]:
    """Make the folder a DATA with cached features, for dev and test too. Returns its size."""
    _refuse_repeats(config)
    (data,) = map(Path, training_paths(config.data))
    transcribed = not kaldi.is_directory(data) or (data / "text").exists()
    corpora = Corpora(
        read_parts(config.data, space.allow_pipes, transcribed), space.cache.folder, space.workers
    )
    front_end = corpora.front_end(ml_system(config).features)
    check(corpora, front_end, config.data, has_phones=True)  # it may be for either
    utterances = corpora.parts["train"].utterances
    files = kaldi.directory_files(utterances)
    if background := corpora.parts["train"].background:
        files[kaldi.BACKGROUND] = "".join(f"{path}\n" for path in background)
    space.outputs.begin(archive.digest([utterance.id for utterance in utterances], sorted(files)))
    for name, text in files.items():
        write(space.outputs.output(name), text)
    space.outputs.finish(kaldi.FILES)
    space.cache.prune(corpora.cache_keys())
    return corpora.size("train", front_end)


def _finish(trainer: Trainer, system: System, outputs: Outputs) -> dict[str, Any]:
    split = trainer.data.split

    def figures(part: str, utterances: Sequence[Utterance], heard: Hypotheses) -> dict[str, Any]:
        speakers = split.speakers_of(utterances)
        errors = score(references_of(utterances), heard).as_dict() | {"speakers": speakers}
        return errors | (
            {"note": CAVEATS[speakers].format(part=part)} if speakers in CAVEATS else {}
        )

    summary = {
        "model": str(outputs.path / "model.npz"),
        "dev": figures("dev", split.dev, system.dev_hypotheses) if split.can_tune else None,
        "no_gain": system.no_gain,
    }
    if split.test:
        summary["test"] = figures("test", split.test, trainer.test(system).hypotheses)
    save_model(outputs.output("model.npz"), system.model)
    outputs.finish()
    trainer.cache.prune(trainer.data.corpora.cache_keys())
    return summary


def ml_stage(config: Config, space: Workspace) -> dict[str, Any]:
    """Write model.npz. Returns its path, and its errors on dev and test."""
    _refuse_repeats(config)
    config.refuse_unused(but_for_section="discriminative")
    if config.unused:
        log.warning(f"Not used until train-mce: {', '.join(config.unused)}")
    settings = ml_system(config)
    lexicons = Lexicons([settings])
    parts = read_parts(
        config.data,
        space.allow_pipes,
        with_background=settings.ml.background_mixtures > 0,
        lexicon=lexicons.merged,
    )
    lexicons.require_training_words(parts)
    corpora = Corpora(parts, space.cache.folder, space.workers)
    front_end = corpora.front_end(settings.features)
    check(corpora, front_end, config.data, bool(settings.ml.lexicon))
    work = archive.digest(
        Stage.TRAIN_ML.code, lexicons.digest(), settings, corpora.digest(front_end)
    )
    space.outputs.begin(work, ["model.npz"])
    split = single_split(corpora.parts, corpora.fingerprints(front_end), lexicons.needs)
    data = SplitData(
        corpora,
        split,
        settings.examples,
        settings.seed,
        front_end,
        settings.ml.background_mixtures > 0,
        lexicon=lexicons.of(settings),
    )
    trainer = Trainer(data, settings, config.data.model_units, space.cache, Plan())
    system = trainer.ml()
    if not settings.discriminative.is_on:
        system = trainer.final(system)
    elif settings.examples.final_pass:
        log.info("examples.final_pass waits for train-mce, which needs dev unheard")
    return _finish(trainer, system, space.outputs)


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
    space: Workspace,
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
    lexicon = start.phones.pronunciations if start.phones else None
    needs = partial(phones_of, lexicon) if lexicon else words_of
    corpora = Corpora(
        read_parts(
            listed, space.allow_pipes, with_background=start.has_background, lexicon=lexicon
        ),
        space.cache.folder,
        space.workers,
    )
    check(corpora, start.front_end, listed, start.phones is not None)
    split = split_after(start, corpora.parts, corpora.fingerprints(start.front_end), needs)
    code = Stage.TRAIN_MCE.code, code_digest(settings.discriminative, function)
    first = System(start, archive.digest(start))
    work = archive.digest(code, settings, first.key, corpora.digest(start.front_end))
    space.outputs.begin(work, ["model.npz"])
    data = SplitData(
        corpora,
        split,
        settings.examples,
        settings.seed,
        start.front_end,
        start.has_background,
        start.words,
    )
    trainer = Trainer(data, settings, start.units, space.cache, Plan(), function)
    return _finish(trainer, trainer.final(trainer.discriminative(first), first), space.outputs)
