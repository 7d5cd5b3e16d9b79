"""From a model to a better one, by a discriminative criterion; or back, if dev prefers it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import msgspec
import numpy as np

from hmmdt.acoustic.model import Language, Model
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.experiment.evaluator import Evaluator
from hmmdt.experiment.records import DiscriminativeRecord, Histogram, System
from hmmdt.experiment.split_data import SplitData
from hmmdt.features.dataset import Dataset
from hmmdt.grammar import automata
from hmmdt.search import pruning
from hmmdt.search.viterbi import align, can_align
from hmmdt.settings import Settings
from hmmdt.support.arrays import Array
from hmmdt.support.progress import log
from hmmdt.training.checkpoint import Checkpoint
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.catalogue import Shifts
from hmmdt.training.discriminative.descent import Candidate, Descent
from hmmdt.training.discriminative.interface import NO_RIVAL, Criterion
from hmmdt.training.discriminative.loop import DiscriminativeTraining, Progress
from hmmdt.training.discriminative.pieces import in_pieces

# Against a background. With more, a false word's best path is so short that its d looks safe, and
# nothing holds the words back from taking the background's sounds.
LARGEST_PENALTY = 30.0
HISTOGRAM_EDGES = np.arange(-50, 20.5, 0.5)  # of d
HISTOGRAM_UTTERANCES = 1000  # enough for its shape


def _histogram(d: Array) -> Histogram:
    known = np.clip(d[d > NO_RIVAL], HISTOGRAM_EDGES[0], HISTOGRAM_EDGES[-1])
    counts, _ = np.histogram(known, HISTOGRAM_EDGES)
    density = counts / np.diff(HISTOGRAM_EDGES) / max(len(known), 1)
    return Histogram(HISTOGRAM_EDGES.tolist(), density.round(5).tolist())


@dataclass(frozen=True)
class DiscriminativeStage:
    """Training on from `start`."""

    data: SplitData
    settings: Settings
    start: System
    function: Criterion | None = None

    def train(self, evaluator: Evaluator, checkpoint: Checkpoint) -> System:
        """The best epoch, tuned; or the start, if that makes clearly fewer errors on dev."""
        start, own = self.start, self.settings.discriminative
        dev = evaluator.prepared_dev(start.model)
        judges = None if dev is None else self._in_pieces(dev[can_align(start.model.hmms, dev)])
        runs = self._runs(judges, checkpoint)
        shifts = min(runs, key=lambda shifts: runs[shifts].best_risk)
        progress, descent = runs[shifts], self._descent(start.model, shifts)
        sample = descent.data.sample(HISTOGRAM_UTTERANCES)
        record = DiscriminativeRecord(
            epochs=progress.history,
            shifts=shifts,
            h=catalogue.window_width(own, len(self.data.utterances)),
            kernel=own.kernel,
            rivals=descent.search.counted,
            penalty=descent.search.language.penalty,
            d_before=_histogram(progress.first_d),
            d_after=_histogram(descent.measure_afresh(progress.best, sample)),
            rates=progress.best.learning_rates,
            has_kernel="kernel" not in catalogue.unused_settings(own),
        )
        before = start.dev_hypotheses or evaluator.hypotheses(start.model, self.data.split.dev)
        if record.rates:
            model = self._model(progress.best, record)
            if dev is not None:
                model = evaluator.tuned(model)
            after = evaluator.hypotheses(model, self.data.split.dev)
            if dev is None or own.keep == "last" or not evaluator.is_worse(after, before):
                return System(model, dev_hypotheses=after, ml=start.ml, discriminative=record)
        log.warning(
            f"{own.criterion} found no gain on dev, so it keeps the model that it started from"
        )
        record = replace(record, rates=(), no_gain=True)
        return System(start.model, dev_hypotheses=before, ml=start.ml, discriminative=record)

    def repeat(self, chosen: System, checkpoint: Checkpoint) -> System:
        """The epochs that led to `chosen`, with its choices and no dev set."""
        record = chosen.discriminative
        assert record is not None
        tuning = replace(chosen.model.tuning, penalty=record.penalty)
        searching = replace(self.start.model, tuning=tuning)
        training = DiscriminativeTraining(
            self._descent(searching, record.shifts), None, record.rates
        )
        return System(self._model(training.run(searching.hmms, checkpoint).best, record))

    @cached_property
    def _examples(self) -> Dataset:
        model, transforms = self.start.model, self.start.transforms
        data = self.data.training_set()
        for key, problem in self.data.unusable(model.hmms, data).items():
            if key not in self.start.ml.dropped:
                log.warning(f"Left out {problem}")
        data = data.projected(model.projection)
        data = data[can_align(model.hmms, data)]
        if model.adaptation_target and transforms is None:
            guide, workers = partial(align, model.hmms), self.data.corpora.workers
            transforms = estimate_transforms(model.adaptation_target, data, guide, workers)
        return self._in_pieces(data.adapted(transforms))

    def _in_pieces(self, data: Dataset) -> Dataset:
        model = self.start.model
        if model.grammar != "loop":  # part of a phrase is no string of its grammar
            return data
        return in_pieces(model.hmms, data, self.data.corpora.workers)

    def _rival_language(self, model: Model) -> Language:
        """A closed set repeats, as it does in decoding. Otherwise words learn to take noises."""
        grammar = automata.loop(len(model.words))
        if model.grammar == "phrases":
            grammar = automata.phrases([(), *model.phrases], repeated=True)
        penalty = model.tuning.penalty
        if model.has_background and self.settings.decoding.penalty == "auto":
            penalty = min(penalty, LARGEST_PENALTY * model.unit)
        return Language(grammar, penalty)

    def _descent(self, model: Model, shifts: Shifts | None = None) -> Descent:
        return Descent.set_up(
            self._examples,
            self._rival_language(model),
            self.settings.discriminative,
            self.settings.seed,
            self.data.corpora.workers,
            utterances=len(self.data.utterances),
            beam=pruning.EXACT if self.settings.decoding.exact else model.beam,
            shifts=shifts,
            function=self.function,
        )

    def _runs(self, dev: Dataset | None, checkpoint: Checkpoint) -> dict[Shifts, Progress]:
        """One run or, with `shifts = "auto"`, one for each range."""
        model, own = self.start.model, self.settings.discriminative
        ranges, first = [catalogue.default_shifts(own)], None
        if own.shifts == "auto" and dev is not None:
            descent = self._descent(model)
            descent = replace(descent, search=replace(descent.search, horizon=-np.inf))
            first = DiscriminativeTraining(descent, dev).first_search(model.hmms)
            ranges = catalogue.suggest_shifts(descent.assess(Candidate(model.hmms), first.rivals).d)
        runs = {}
        for shifts in ranges:
            training = DiscriminativeTraining(self._descent(model, shifts), dev)
            runs[shifts] = training.run(model.hmms, checkpoint.part(shifts), first)
        return runs

    def _model(self, trained: Candidate, record: DiscriminativeRecord) -> Model:
        model, own = self.start.model, self.settings.discriminative
        how = {
            "criterion": own.criterion,
            "shifts": record.shifts,
            "epochs": len(record.rates),
            "discriminative": msgspec.to_builtins(own),
        }
        seen = None if model.seen is None else np.union1d(model.seen, self.data.fingerprints())
        if trained.transform is not None:
            matrix = (trained.transform @ model.projection.matrix).astype(np.float32)
            model = replace(model, projection=replace(model.projection, matrix=matrix))
        return replace(model, hmms=trained.hmms, seen=seen, training=model.training | how)
