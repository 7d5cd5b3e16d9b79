"""The recipe: the whole of training, from one split of the data to a finished model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from hmmdt.acoustic.model import Model
from hmmdt.acoustic.vocabulary import without_words
from hmmdt.support.progress import log
from hmmdt.training import discriminative_stage, held_out
from hmmdt.training.checkpoint import UNSAVED, Checkpoint
from hmmdt.training.data import TrainingData
from hmmdt.training.map_stage import add_recordings
from hmmdt.training.ml_stage import train_ml
from hmmdt.training.records import System

Step = Literal["ml", "discriminative", "final ml", "final discriminative"]
# Runs one step on some data. An experiment passes one that keeps each step's result on disk.
Runner = Callable[[Step, TrainingData, Callable[[Checkpoint], System]], System]


class Trained(NamedTuple):
    """The recipe's systems. If a step was skipped, its system is that of the step before.

    Attributes
    ----------
    start
        The maximum-likelihood system, or the model that training went on from.
    chosen
        The system that dev preferred after discriminative training. It was not trained on dev.
    final
        The system to ship.
    """

    start: System
    chosen: System
    final: System


def run_now(_: Step, __: TrainingData, step: Callable[[Checkpoint], System]) -> System:
    """Run a step without checkpoints, and return its system."""
    return step(UNSAVED)


def train(data: TrainingData, run: Runner = run_now) -> Trained:
    """Train by maximum likelihood and then by the criterion, and return each step's system.

    If the settings ask for a final pass, training is then repeated with dev included.
    """
    if data.given_model and not data.adapts:
        start = System(data.given_model)
    else:
        start = run("ml", data, partial(maximum_likelihood, data))

    chosen = start
    if data.settings.discriminative.is_on:
        chosen = run("discriminative", data, partial(_discriminative, data, start))

    # The final pass repeats the training on train and dev together. Nothing is then held out, so
    # every choice stays as dev made it.
    train_and_dev = data.with_dev()
    if train_and_dev is None:
        return Trained(start, chosen, replace(chosen, model=_as_stored(chosen.model)))
    retrained = start
    if data.adapts or not data.given_model:
        retrained = run("final ml", train_and_dev, partial(untuned, train_and_dev))
    if chosen.discriminative and chosen.discriminative.rates:
        retrained = replace(retrained, model=replace(retrained.model, tuning=start.model.tuning))
        retrained = run(
            "final discriminative",
            data,
            partial(_repeat_discriminative, train_and_dev, retrained, chosen),
        )
    model = _with_choices_of(chosen.model, retrained.model, len(train_and_dev.utterances))
    return Trained(start, chosen, replace(chosen, model=_as_stored(model)))


def _as_stored(model: Model) -> Model:
    return without_words(model) if model.is_open else model


def untuned(data: TrainingData, checkpoint: Checkpoint) -> System:
    """Return a new system by maximum likelihood, or the given one with the recordings added."""
    return add_recordings(data) if data.adapts else train_ml(data, checkpoint)


def maximum_likelihood(data: TrainingData, checkpoint: Checkpoint) -> System:
    """Return the maximum-likelihood system, with its search tuned on held-out data."""
    system = untuned(data, checkpoint)
    model = held_out.tuned(data, system.model, held_out.scenes(data, system.model))
    return replace(
        system, model=model, dev_hypotheses=held_out.hypotheses(data, model, data.split.dev)
    )


def _discriminative(data: TrainingData, start: System, checkpoint: Checkpoint) -> System:
    """Return the system of the best epoch, or `start` if that makes clearly fewer errors on dev."""
    settings, scenes = data.settings.discriminative, held_out.scenes(data, start.model)
    dev = None
    if held_out.has_dev(data, start.model):
        if scenes is None:
            dev = held_out.prepared_dev(data, start.model)
        else:
            dev = scenes.projected(start.model.projection)
    model, record = discriminative_stage.train(data, start, dev, checkpoint)
    before = start.dev_hypotheses or held_out.hypotheses(data, start.model, data.split.dev)
    if record.rates:
        model = held_out.tuned(data, model, scenes)
        after = held_out.hypotheses(data, model, data.split.dev)
        if dev is None or settings.keep == "last" or not held_out.is_worse(data, after, before):
            return System(model, after, ml=start.ml, discriminative=record)
    log.warning(
        f"{settings.criterion} found no gain on dev, so it keeps the model that it started from"
    )
    return System(
        start.model, before, ml=start.ml, discriminative=replace(record, rates=(), no_gain=True)
    )


def _repeat_discriminative(
    data: TrainingData, start: System, chosen: System, checkpoint: Checkpoint
) -> System:
    """Train from `start` with the loss's shifts and the rates that led to the `chosen` system."""
    assert chosen.discriminative is not None
    return System(discriminative_stage.repeat(data, start, chosen.discriminative, checkpoint))


def _with_choices_of(chosen: Model, model: Model, utterance_count: int) -> Model:
    """Return the final pass's `model`, with the tuning and calibration of the `chosen` one."""
    training = chosen.training | {"final_pass_utterances": utterance_count}
    hmms = replace(model.hmms, filler_cost=chosen.hmms.filler_cost)
    return replace(
        model, hmms=hmms, tuning=chosen.tuning, calibration=chosen.calibration, training=training
    )
