"""A model on an experiment's held-out utterances: decoding them, and making choices by them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from hmmdt.acoustic.model import Model
from hmmdt.corpus.records import Utterance, references_of
from hmmdt.decoding.batch import Request, decode, prepare
from hmmdt.decoding.results import Result
from hmmdt.evaluation.error_rates import Score, score
from hmmdt.experiment.records import Hypotheses
from hmmdt.experiment.split_data import SplitData
from hmmdt.features.dataset import Dataset
from hmmdt.search.graph import compile_graph
from hmmdt.search.viterbi import can_align
from hmmdt.training.calibration import UNCALIBRATED, calibrate
from hmmdt.training.tuning import UNTUNED, tune


@dataclass(frozen=True)
class Evaluator:
    """`exact` turns pruning off."""

    data: SplitData
    exact: bool

    def decode(self, model: Model, utterances: Sequence[Utterance]) -> list[Result]:
        """As `hmmdt decode` would."""
        workers, graph = self.data.corpora.workers, compile_graph(model.language(), model.hmms)
        prepared = prepare(model, self.data.dataset(utterances), graph, workers)
        return decode(Request(model, graph, exact=self.exact), prepared, workers)

    def hypotheses(self, model: Model, utterances: Sequence[Utterance]) -> Hypotheses:
        """Just the words."""
        results = self.decode(model, utterances) if utterances else []
        return {result.id: tuple(word.text for word in result.words) for result in results}

    def dev_score(self, hypotheses: Hypotheses) -> Score:
        """Their errors."""
        return score(references_of(self.data.split.dev), hypotheses)

    def prepared_dev(self, model: Model) -> Dataset | None:
        """Dev as the model sees it, if there is enough of it to choose anything by."""
        if not self.data.split.can_tune:
            return None
        graph = compile_graph(model.language(), model.hmms)
        dev = prepare(
            model, self.data.dataset(self.data.split.dev), graph, self.data.corpora.workers
        )
        return dev[dev.frame_counts > 0] if can_align(model.hmms, dev).any() else None

    def tuned(self, model: Model, dev: Dataset | None) -> Model:
        """With its search tuned and its confidences calibrated on `prepared_dev`, or by default."""
        if dev is None:
            return replace(model, tuning=UNTUNED, calibration=UNCALIBRATED)
        workers = self.data.corpora.workers
        model = replace(model, tuning=tune(model.hmms, dev, model.bigram, workers))
        # As lone files, which fit least well: with speaker ids, fewer right words are doubted.
        lone = dev.without_speakers().projected(model.projection)
        graph = compile_graph(model.language(), model.hmms)
        return replace(model, calibration=calibrate(model.hmms, graph, lone, workers))
