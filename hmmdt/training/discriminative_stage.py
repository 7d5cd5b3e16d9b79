"""From a model to a better one by a discriminative criterion: its examples, graph and record."""

from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from hmmdt.acoustic.mixtures import Mixtures
from hmmdt.acoustic.model import Model
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.features.dataset import Dataset
from hmmdt.features.projection import Projection
from hmmdt.search.decoding_graph import DecodingGraph
from hmmdt.search.viterbi import align, can_align
from hmmdt.support.arrays import Array
from hmmdt.support.progress import log
from hmmdt.training.checkpoint import Checkpoint
from hmmdt.training.data import TrainingData
from hmmdt.training.discriminative import catalogue, loop
from hmmdt.training.discriminative.descent import Candidate, Descent
from hmmdt.training.discriminative.interface import NO_RIVAL
from hmmdt.training.discriminative.long_utterances import cut_long_utterances
from hmmdt.training.discriminative.scene_descent import PhoneDescent, SceneDescent
from hmmdt.training.map_stage import adapted_gaussians
from hmmdt.training.ml.baum_welch import reestimate
from hmmdt.training.ml.lda import aligned_statistics
from hmmdt.training.records import DiscriminativeRecord, Histogram, System
from hmmdt.training.scene_supply import Purpose, aligned_recordings, reels_for_model

HISTOGRAM_EDGES = np.arange(-50, 20.5, 0.5)  # of d
HISTOGRAM_UTTERANCES = 1000  # enough for its shape


def train(
    data: TrainingData, start: System, dev: Dataset | None, checkpoint: Checkpoint
) -> tuple[Model, DiscriminativeRecord]:
    """Return the model of the epoch that is best on `dev`, and the record of how training went.

    If training is on scenes, then `dev` must be scenes too.
    """
    hmms, settings, descent = start.model.hmms, data.settings.discriminative, _descent(data, start)
    if dev is not None and not data.uses_scenes:
        dev = _as_examples(data, start.model, dev[can_align(hmms, dev)])
    descent, progress = loop.choose_on_dev(descent, hmms, dev, checkpoint)
    d_after = descent.search_and_measure(progress.best, descent.data.sample(HISTOGRAM_UTTERANCES))
    last = descent.in_epoch(settings.epoch_count)
    record = DiscriminativeRecord(
        epochs=progress.history,
        shifts=last.shifts,
        h=last.h,
        kernel=settings.kernel,
        rivals=descent.search.counted,
        penalty=descent.graph.point.word_penalty,
        d_before=_histogram(progress.first_d),
        d_after=_histogram(d_after),
        rates=progress.best.learning_rates,
        has_kernel="kernel" not in catalogue.unused_settings(settings),
    )
    return _with_parameters(data, descent, start.model, progress.best, record), record


def repeat(
    data: TrainingData, start: System, record: DiscriminativeRecord, checkpoint: Checkpoint
) -> Model:
    """Return the model that the shifts and rates of an earlier record lead to, with no dev set."""
    descent = replace(_descent(data, start), chosen_shifts=record.shifts)
    trained = loop.repeat(descent, start.model.hmms, record.rates, checkpoint)
    return _with_parameters(data, descent, start.model, trained, record)


def _descent(data: TrainingData, start: System) -> Descent:
    model, settings, examples = start.model, data.settings, data.training_set()
    for key, problem in data.unusable(model.hmms, examples).items():
        if key not in start.ml.dropped:
            log.warning(f"Left out {problem}")
    common: dict[str, Any] = {
        "graph": DecodingGraph.for_training(model, settings.decoding.exact),
        "settings": settings.discriminative,
        "seed": settings.seed,
        "workers": data.workers,
        "utterance_count": len(data.utterances),
        "function": data.criterion_function,
    }
    if data.adapts:  # against words that nobody recorded, the recorded ones could only gain ground
        graph = common["graph"]
        common["graph"] = replace(graph, grammar=graph.grammar.only(data.recorded_words))
        common["trainable"] = adapted_gaussians(data, model)
    if data.uses_scenes:
        reels = reels_for_model(data, Purpose.DISCRIMINATIVE, model, examples)
        sample = reels.sample(data.workers).projected(model.projection)
        common |= {"reels": reels, "projection": model.projection}
        if model.is_open and model.phones:
            return PhoneDescent(sample, phones=model.phones, **common)
        return SceneDescent(sample, **common)

    examples = examples.projected(model.projection)
    examples = examples[can_align(model.hmms, examples)]
    transforms = start.transforms
    if model.adaptation_target and transforms is None:
        guide = partial(align, model.hmms)
        transforms = estimate_transforms(model.adaptation_target, examples, guide, data.workers)
    examples = _as_examples(data, model, examples.adapted(transforms))
    return Descent(examples, **common)


def _as_examples(data: TrainingData, model: Model, utterances: Dataset) -> Dataset:
    if not model.flat_grammar().allows_any_string:
        return utterances  # a part of a phrase would be no string of the grammar
    return cut_long_utterances(model.hmms, utterances, data.workers)


def _histogram(d: Array) -> Histogram:
    known = np.clip(d[d > NO_RIVAL], HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1])
    counts, _ = np.histogram(known, HISTOGRAM_EDGES)
    density = counts / np.diff(HISTOGRAM_EDGES) / max(len(known), 1)
    return Histogram(HISTOGRAM_EDGES.tolist(), density.round(5).tolist())


def _adaptation_target(data: TrainingData, model: Model, projection: Projection) -> Mixtures:
    """Return the most likely Gaussian of each state in a new projection."""
    target = model.adaptation_target
    assert target is not None
    recordings = aligned_recordings(data, data.training_set(), model.hmms, model.projection)
    recordings = recordings._replace(data=recordings.data.with_matrix(projection.matrix))
    chunks = recordings.chunks(attrgetter("states"))
    statistics = data.workers.sum(partial(aligned_statistics, target), chunks)
    return reestimate(target, statistics, data.settings.ml.variance_prior)


def _with_parameters(
    data: TrainingData,
    descent: Descent,
    model: Model,
    trained: Candidate,
    record: DiscriminativeRecord,
) -> Model:
    settings = data.settings.discriminative
    how = {
        "criterion": settings.criterion,
        "shifts": record.shifts,
        "epochs": len(record.rates),
        "discriminative": msgspec.to_builtins(settings),
    }
    seen = data.seen_after_training(model)
    if trained.transform is not None:
        projection = replace(model.projection, matrix=trained.transform.astype(np.float32))
        target = model.adaptation_target and _adaptation_target(data, model, projection)
        model = replace(model, projection=projection, adaptation_target=target)
    return replace(model, hmms=trained.hmms, seen=seen, training=model.training | how)
