"""The content of details.json: what the report shows of the best system beyond its error rates."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from hmmdt.corpus.records import Utterance
from hmmdt.evaluation.error_rates import align_words, comparable
from hmmdt.experiment.report.suspects import find_suspects
from hmmdt.experiment.report.trade_off import trade_off
from hmmdt.experiment.results import Outcome, Scored
from hmmdt.training import held_out as evaluation
from hmmdt.training.data import TrainingData

WORST = 6  # how many of the utterances with the most errors are shown, each with its sound


def _errors_by(scored: Scored, key: Callable[[Utterance], Hashable]) -> list[dict[str, Any]]:
    groups = sorted(scored.scores_by(key).items())
    return [{"name": name} | errors.as_dict() for name, errors in groups]


def _confusions(scored: Scored) -> list[list[Any]]:
    """Return rows of a reference word, the hypothesis word aligned with it, and their count."""
    pairs = Counter(
        pair
        for u in scored.utterances
        for pair in align_words(comparable(u.words or ()), comparable(scored.hypotheses[u.id]))
    )
    return [[*pair, count] for pair, count in sorted(pairs.items())]


def _worst_utterances(
    data: TrainingData, outcome: Outcome, scored: Scored, held_out: Sequence[Utterance]
) -> list[dict[str, Any]]:
    """Return the utterances with the most errors, decoded again to get their word times.

    Their speakers' other utterances are decoded too, so that adaptation is the same as before.
    """
    scores = scored.scores_by(lambda u: u.id)
    wrong = [u for u in held_out if u.id in scores and scores[u.id].errors]
    worst = sorted(wrong, key=lambda u: -scores[u.id].errors)[:WORST]
    speakers = {u.speaker for u in worst if u.speaker}
    again = [u for u in held_out if u in worst or u.speaker in speakers]
    results = evaluation.decode(data, outcome.last.final.model, again)
    words = {result.id: result.words for result in results}
    return [
        {
            "id": u.id,
            "recording": u.recording,
            "said": " ".join(u.words or ()),
            "words": words[u.id],
            "errors": scores[u.id].errors,
        }
        for u in worst
    ]


def gather_details(data: TrainingData, outcome: Outcome) -> dict[str, Any]:
    """Return the content of details.json for one system.

    The tables cover every fold. The examples come from the last fold, which `data` must describe.
    """
    split = data.split
    if split.test:
        scored, held_out = outcome.test, split.test
    else:
        scored, held_out = (outcome.dev, split.dev) if split.can_tune else (Scored(), ())
    return {
        "confusions": _confusions(scored),
        "speakers": _errors_by(scored, lambda u: u.speaker or "unknown"),
        "lengths": _errors_by(scored, lambda u: len(u.words or ())),
        "worst": _worst_utterances(data, outcome, scored, held_out),
        "suspects": [] if data.is_open else find_suspects(data, outcome.last.start.model),
        "trade_off": trade_off(data, outcome.last),
        "dropped": outcome.last.final.ml.dropped,
    }
