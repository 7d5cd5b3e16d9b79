"""The commands that run one stage for one system: features, train-ml and train-mce."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import save_model
from hmmdt.corpus import kaldi
from hmmdt.corpus.records import Utterance, references_of
from hmmdt.evaluation.error_rates import score
from hmmdt.experiment.config import Config
from hmmdt.experiment.inputs import GUESSES, Inputs
from hmmdt.experiment.stages import Stage
from hmmdt.experiment.systems import Job
from hmmdt.experiment.workspace import Workspace
from hmmdt.settings import Discriminative, Settings
from hmmdt.support import archive
from hmmdt.support.errors import refuse
from hmmdt.support.files import write
from hmmdt.support.progress import log
from hmmdt.training.discriminative.catalogue import code_digest
from hmmdt.training.discriminative.interface import Criterion
from hmmdt.training.records import Hypotheses
from hmmdt.training.splits import CAVEATS


def ml_system(config: Config) -> Settings:
    """Return the settings for the features and ML stages: the system "ml", or else the first."""
    return config.systems.get("ml") or next(iter(config.systems.values()))


def _refuse_repeats(config: Config) -> None:
    if config.data.folds:
        cause = "asks for cross-validation, but this command makes one result"
        raise refuse("data.folds", cause, "Use `hmmdt run`, or pass --set data.folds=0")
    if config.data.seeds > 1:
        cause = "asks for several seeds, but this command makes one result"
        raise refuse("data.seeds", cause, "Use `hmmdt run`, or pass --set data.seeds=1")


def features_stage(config: Config, space: Workspace) -> dict[str, float]:
    """Make the output folder a DATA, cache every set's features, and return the training size."""
    _refuse_repeats(config)
    inputs = Inputs(config.data, [ml_system(config)], space, for_training=False)
    corpora, front_end = inputs.corpora, inputs.front_end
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


def _train_one(
    config: Config,
    settings: Settings,
    space: Workspace,
    model: Model | None = None,
    function: Criterion | None = None,
) -> dict[str, Any]:
    """Train one system, write model.npz, and return its path and its errors on dev and test."""
    inputs = Inputs(config.data, [settings], space, model)
    code = Stage.TRAIN_ML.code
    if model:
        code = Stage.TRAIN_MCE.code + code_digest(settings.discriminative, function)
    space.outputs.begin(archive.digest(code, settings, inputs.digest()), ["model.npz", GUESSES])
    inputs.write_guesses(space.outputs)
    (split,) = inputs.splits()
    data = replace(inputs.training_data(settings, split), criterion_function=function)
    finished = Job(data, space.cache).run()
    assert finished is not None
    (_, _, system), test_words = finished

    def figures(part: str, utterances: Sequence[Utterance], decoded: Hypotheses) -> dict[str, Any]:
        speakers = split.speakers_of(utterances)
        errors = score(references_of(utterances), decoded).as_dict() | {"speakers": speakers}
        note = {"note": CAVEATS[speakers].format(part=part)} if speakers in CAVEATS else {}
        return errors | note

    summary = {
        "model": str(space.outputs.path / "model.npz"),
        "dev": figures("dev", split.dev, system.dev_hypotheses) if split.can_tune else None,
        "no_gain": system.no_gain,
    }
    if split.test:
        summary["test"] = figures("test", split.test, test_words)
    save_model(space.outputs.output("model.npz"), system.model)
    space.outputs.finish()
    space.cache.prune(inputs.corpora.cache_keys())
    return summary


def ml_stage(config: Config, space: Workspace) -> dict[str, Any]:
    """Train by maximum likelihood, write model.npz, and return its path and held-out errors."""
    _refuse_repeats(config)
    config.refuse_unused(but_for_section="discriminative")
    if config.unused:
        log.warning(f"Not used until train-mce: {', '.join(config.unused)}")
    settings = ml_system(config)
    if settings.discriminative.is_on and settings.examples.final_pass:
        log.info("examples.final_pass waits for train-mce, which needs a dev set that is held out")
        settings = structs.replace(
            settings, examples=structs.replace(settings.examples, final_pass=False)
        )
    return _train_one(config, structs.replace(settings, discriminative=Discriminative()), space)


def refuse_changes_to(model: Model, overrides: Mapping[str, Any]) -> None:
    """Raise InputError if an override differs from a setting that is fixed in the model."""
    fixed = {f"features.{key}": value for key, value in model.front_end.describe().items()}
    fixed |= {f"ml.{key}": value for key, value in model.training.get("ml", {}).items()}
    fixed |= {"decoding.grammar": model.grammar, "decoding.bigram": model.word_pairs is not None}
    fixed |= {"data.units": model.units}
    for key in sorted(fixed.keys() & overrides.keys()):
        if overrides[key] != fixed[key]:
            cause = f"'{key}' is {fixed[key]} in the model, and train-mce cannot change it"
            raise refuse("--set", cause, "Give it to train-ml instead")


def refuse_changes_by_adding(overrides: Mapping[str, Any]) -> None:
    """Raise InputError if an override is for a new model, though recordings are to be added."""
    still_free = ("ml.lexicon", "ml.map_prior", "decoding.penalty", "decoding.exact")
    for key in overrides:
        if key.startswith(("features.", "ml.", "decoding.")) and key not in still_free:
            cause = f"keeps that model's front end, size and grammar, so '{key}' cannot be set"
            raise refuse("--from", cause, "Leave one of them out")


def discriminative_stage(
    config: Config,
    settings: Settings,
    start: Model,
    space: Workspace,
    function: Criterion | None,
) -> dict[str, Any]:
    """Train `start` discriminatively, write model.npz, and return its path and held-out errors."""
    _refuse_repeats(config)
    config.refuse_unused()
    return _train_one(config, settings, space, start, function)
