"""A model on an experiment's held-out utterances: decoding them, and making choices by them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import Utterance, references_of
from hmmdt.decoding.adaptation import adapted
from hmmdt.decoding.corpora import decode_utterances
from hmmdt.decoding.pipeline import Pipeline
from hmmdt.decoding.results import Result
from hmmdt.evaluation.error_rates import score
from hmmdt.experiment.records import Hypotheses
from hmmdt.experiment.split_data import SplitData
from hmmdt.features.dataset import Dataset
from hmmdt.search.graph import compile_graph
from hmmdt.search.viterbi import can_align
from hmmdt.support.errors import InputError, Problem
from hmmdt.training.calibration import UNCALIBRATED, calibrate
from hmmdt.training.tuning import affordable, tune, untuned

BEYOND_CHANCE = 1.645  # standard errors, which chance passes one time in twenty
CALIBRATION_SEARCHES = 20  # finding the evidence for words costs about so many plain ones
SPEECH_PER_BACKGROUND = 10  # utterances in dev; with more background, words would be lost to it


@dataclass(frozen=True)
class Evaluator:
    """`exact` turns pruning off, and a `penalty` is kept as it is."""

    data: SplitData
    exact: bool
    penalty: float | None = None

    def decode(self, model: Model, utterances: Sequence[Utterance]) -> list[Result]:
        """As `hmmdt decode` would."""
        pipeline = Pipeline.of(model, model.language(), exact=self.exact).asking(confidence=False)
        if not self.data.examples.speakers:
            utterances = [utterance._replace(speaker=None) for utterance in utterances]
        outcomes = list(decode_utterances(pipeline, utterances, self.data.corpora.workers))
        if problems := [outcome for outcome in outcomes if isinstance(outcome, Problem)]:
            raise InputError(*problems)
        return [outcome for outcome in outcomes if isinstance(outcome, Result)]

    def hypotheses(self, model: Model, utterances: Sequence[Utterance]) -> Hypotheses:
        """Just the words."""
        results = self.decode(model, utterances) if utterances else []
        return {result.id: tuple(word.text for word in result.words) for result in results}

    def is_worse(self, hypotheses: Hypotheses, others: Hypotheses) -> bool:
        """Whether they have more errors on dev than the others, by more than chance would give."""
        excess = np.array([
            score({key: words}, hypotheses).errors - score({key: words}, others).errors
            for key, words in references_of(self.data.split.dev).items()
            if hypotheses[key] != others[key]
        ])  # fmt: skip
        return bool(excess.sum() > BEYOND_CHANCE * np.linalg.norm(excess))

    def background(self) -> list[Dataset]:
        """Held-out examples of it: the user's own first, if there are any, and then made ones."""
        recorded = self.data.recorded_background(held_out=True)
        made = self.data.made_background(self.data.split.dev)
        return [self.data.dataset(recorded), *made] if recorded else made

    def prepared_dev(self, model: Model) -> Dataset | None:
        """Dev and its background as the model sees them, if there is enough to choose by."""
        if not self.data.split.can_tune:
            return None
        speech = self.data.dataset(self.data.split.dev)
        if not can_align(model.hmms, speech).any():
            return None
        background = [
            own.sample(len(speech) // SPEECH_PER_BACKGROUND + 1) for own in self.background()
        ]
        dev, graph = (
            Dataset.join([speech, *background]),
            compile_graph(model.language(), model.hmms),
        )
        prepared, _ = adapted(model, dev[dev.frame_counts > 0], graph, self.data.corpora.workers)
        return prepared

    def tuned(self, model: Model) -> Model:
        """Return the model with its search tuned and its confidences calibrated on dev."""
        if (dev := self.prepared_dev(model)) is None:
            return replace(model, tuning=untuned(model, self.penalty), calibration=UNCALIBRATED)
        workers = self.data.corpora.workers
        model = replace(model, tuning=tune(model, dev, workers, self.penalty))
        lone = self.lone(model, [self.data.dataset(self.data.split.dev), *self.background()])
        return replace(model, calibration=calibrate(model, lone, workers))

    def lone(self, model: Model, parts: Sequence[Dataset]) -> Dataset:
        """As lone files, which fit least well: with speaker ids, fewer right words are doubted."""
        joined = Dataset.join(parts)
        graph = compile_graph(model.language(), model.hmms)
        sample = affordable(joined[joined.frame_counts > 0], [graph] * CALIBRATION_SEARCHES)
        return sample.without_speakers().projected(model.projection)
