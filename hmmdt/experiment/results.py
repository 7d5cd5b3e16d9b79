"""The figures that compare systems: what results.json holds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from hmmdt.corpus.records import Utterance, references_of
from hmmdt.evaluation.error_rates import Score, score
from hmmdt.experiment.config import Config
from hmmdt.experiment.records import Hypotheses, System
from hmmdt.experiment.splits import FEWEST_DEV_WORDS
from hmmdt.settings import Discriminative
from hmmdt.support.source import VERSION

FEWEST_SPEAKERS = 5  # with fewer, utterances are resampled instead

Results = dict[str, Any]


@dataclass
class Scored:
    """Utterances, and what a system made of them."""

    utterances: list[Utterance] = field(default_factory=list)
    hypotheses: Hypotheses = field(default_factory=dict)

    def add(
        self, utterances: Sequence[Utterance], hypotheses: Hypotheses, prefix: str = ""
    ) -> None:
        """Ids may take a prefix, because an utterance is in the dev set of many folds."""
        self.utterances += [u._replace(id=prefix + u.id) for u in utterances]
        self.hypotheses |= {prefix + key: words for key, words in hypotheses.items()}

    def scores_by(self, key: Callable[[Utterance], Hashable]) -> dict[Any, Score]:
        """The errors of each group of utterances."""
        groups: dict[Hashable, list[Utterance]] = defaultdict(list)
        for utterance in self.utterances:
            groups[key(utterance)].append(utterance)
        return {name: score(references_of(own), self.hypotheses) for name, own in groups.items()}

    def independent_scores(self) -> list[Score]:
        """By speaker, since one speaker's errors go together; by utterance if they are few."""
        if len({u.speaker for u in self.utterances}) < FEWEST_SPEAKERS:
            return list(self.scores_by(lambda u: u.id).values())
        return list(self.scores_by(lambda u: u.speaker or u.id).values())


@dataclass
class Outcome:
    """One system's, over all the folds. `last` is the last fold's."""

    last: System
    dev: Scored = field(default_factory=Scored)
    test: Scored = field(default_factory=Scored)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    no_gain: list[bool] = field(default_factory=list)


def evaluate(scored: Scored, baseline: Scored | None) -> dict[str, Any]:
    """Error rates, their intervals, and the p of the difference from the baseline."""
    from hmmdt.evaluation.significance import interval, paired_p

    def column(scores: list[Score], name: str) -> np.ndarray:
        return np.array([getattr(each, name) for each in scores])

    scores = scored.independent_scores()
    figures: dict[str, Any] = score(references_of(scored.utterances), scored.hypotheses).as_dict()
    figures["wer_interval"] = interval(column(scores, "errors"), column(scores, "words"))
    figures["ser_interval"] = interval(column(scores, "wrong_strings"), column(scores, "strings"))
    if baseline is not None:
        figures["p"] = paired_p(
            column(scores, "errors"), column(baseline.independent_scores(), "errors")
        )
    return figures


def _baseline(config: Config, name: str) -> str | None:
    """The ML system that this one starts from, if it is listed; else the first system."""

    def start_of(name: str) -> object:
        return msgspec.structs.replace(config.systems[name], discriminative=Discriminative())

    ml_systems = [n for n, settings in config.systems.items() if not settings.discriminative.is_on]
    starts = [other for other in ml_systems if start_of(other) == start_of(name)]
    return next((other for other in (*starts, next(iter(config.systems))) if other != name), None)


def _system_record(outcome: Outcome, baseline: Outcome | None) -> dict[str, Any]:
    system = outcome.last
    record: dict[str, Any] = {"dev": None}
    for part in ("dev", "test"):
        if getattr(outcome, part).utterances:
            record[part] = evaluate(getattr(outcome, part), getattr(baseline, part, None))
    record |= msgspec.to_builtins(system.ml) | (msgspec.to_builtins(system.discriminative) or {})
    return record | {
        "seconds": dict(outcome.seconds),
        "states": system.model.hmms.state_count,
        "gaussians": system.model.hmms.gaussian_count,
        "no_gain": all(outcome.no_gain),
        "folds_without_gain": sum(outcome.no_gain),
    }


def has_meaning(figures: Mapping[str, Any] | None) -> bool:
    """Whether a dev set's figures rest on enough words to show, or to choose by."""
    return figures is not None and figures["words"] >= FEWEST_DEV_WORDS


def compare(config: Config, outcomes: Mapping[str, Outcome]) -> Results:
    """Every system's figures, and which is best on dev."""
    systems: dict[str, Any] = {}
    for name, outcome in outcomes.items():
        baseline = _baseline(config, name)
        record = _system_record(outcome, outcomes[baseline] if baseline else None)
        systems[name] = record | {"baseline": baseline}

    def dev_errors(name: str) -> tuple[float, float]:
        dev = systems[name]["dev"]
        return (dev["wer"], dev["ser"]) if has_meaning(dev) else (0, 0)

    return {
        "version": VERSION,
        "systems": systems,
        "best": min(reversed(systems), key=dev_errors),  # a tie goes to the later, wider margin
        "folds": config.data.folds,
        "report": msgspec.to_builtins(config.report),
    }
