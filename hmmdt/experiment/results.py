"""The error rates and significance tests that compare systems, as results.json holds them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from hmmdt.corpus.records import Utterance, references_of
from hmmdt.evaluation.error_rates import Score, score
from hmmdt.experiment.config import Config
from hmmdt.settings import Discriminative
from hmmdt.support.source import VERSION
from hmmdt.training.recipe import Trained
from hmmdt.training.records import Hypotheses
from hmmdt.training.splits import FEWEST_DEV_WORDS, Speakers

Results = dict[str, Any]


@dataclass
class Scored:
    """A system's hypotheses for the dev or the test utterances, gathered over all the folds."""

    utterances: list[Utterance] = field(default_factory=list)
    hypotheses: Hypotheses = field(default_factory=dict)
    folds: list[Score] = field(default_factory=list)
    speakers: Speakers = "new"

    def add(
        self,
        utterances: Sequence[Utterance],
        speakers: Speakers,
        hypotheses: Hypotheses,
        prefix: str = "",
    ) -> None:
        """Add one fold's utterances and hypotheses.

        `prefix` keeps the ids distinct, because an utterance is in the dev set of many folds.
        """
        if self.speakers != "unknown" and speakers != "new":  # keep the worst fold's caveat
            self.speakers = speakers
        self.utterances += [u._replace(id=prefix + u.id) for u in utterances]
        self.hypotheses |= {prefix + key: words for key, words in hypotheses.items()}
        self.folds.append(score(references_of(utterances), hypotheses))

    def scores_by(self, key: Callable[[Utterance], Hashable]) -> dict[Any, Score]:
        """Group the utterances by `key`, and return the errors of each group."""
        groups: dict[Hashable, list[Utterance]] = defaultdict(list)
        for utterance in self.utterances:
            groups[key(utterance)].append(utterance)
        return {
            name: score(references_of(group), self.hypotheses) for name, group in groups.items()
        }

    def independent_scores(self) -> list[Score]:
        """Return the errors of each speaker, or of each utterance if there are few speakers.

        One speaker's errors are correlated, so the significance tests resample whole speakers.
        """
        from hmmdt.evaluation.comparison import independent_groups

        groups = independent_groups({u.id: u.speaker for u in self.utterances})
        return list(self.scores_by(lambda u: groups[u.id]).values())


@dataclass
class Outcome:
    """The results of one system with one seed, over all the folds.

    `last` holds the last fold's models, and `no_gain` has an entry for each fold.
    """

    last: Trained
    dev: Scored = field(default_factory=Scored)
    test: Scored = field(default_factory=Scored)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    no_gain: list[bool] = field(default_factory=list)


def _counts(seeds: Sequence[list[Score]], name: str) -> np.ndarray:
    """Return the field `name` of each seed's scores, as an array of shape (seeds, scores)."""
    return np.array([[getattr(each, name) for each in scores] for scores in seeds])


def _mean_rates(scores: Sequence[Score]) -> dict[str, float]:
    return {rate: float(np.mean([getattr(s, rate) for s in scores])) for rate in ("wer", "ser")}


def evaluate(seeds: Mapping[int, Scored], baseline: Sequence[Scored] = ()) -> dict[str, Any]:
    """Return the error rates, their intervals, and their gains over `baseline`.

    With several seeds, every figure is their mean. `wer_spread` and `ser_spread` are then the
    standard deviations over the seeds.
    """
    from hmmdt.evaluation.significance import interval

    totals = [score(references_of(run.utterances), run.hypotheses) for run in seeds.values()]
    figures: dict[str, Any] = totals[0].as_dict()
    if len(seeds) > 1:
        rows = [total.as_dict() for total in totals]
        figures = {key: float(np.mean([row[key] for row in rows])) for key in figures}
        figures |= {
            f"{r}_spread": float(np.std([row[r] for row in rows], ddof=1)) for r in ("wer", "ser")
        }
        figures["seeds"] = {
            str(seed): _mean_rates([total]) for seed, total in zip(seeds, totals, strict=True)
        }
    folds = list(zip(*(run.folds for run in seeds.values()), strict=True))
    if len(folds) > 1:
        figures["folds"] = {str(n): _mean_rates(fold) for n, fold in enumerate(folds, 1)}
    scores = [run.independent_scores() for run in seeds.values()]
    first = next(iter(seeds.values()))
    figures["speakers"] = first.speakers
    is_grouped = len(scores[0]) < len(first.utterances)
    figures["resampled"] = "speakers" if is_grouped else "utterances"
    for rate, wrong, whole in (("wer", "errors", "words"), ("ser", "wrong_strings", "strings")):
        figures[f"{rate}_interval"] = interval(
            _counts(scores, wrong).mean(axis=0), _counts(scores, whole)[0]
        )
    if baseline:
        figures |= _gains(scores, [run.independent_scores() for run in baseline])
    return figures


def _gains(scores: Sequence[list[Score]], baseline: Sequence[list[Score]]) -> dict[str, Any]:
    """Return the relative gains in word and string errors, with their intervals and p-values.

    Each argument has a list for each seed, of the scores of each speaker.
    """
    from hmmdt.evaluation.significance import gain_interval, paired_p_over_seeds, relative_gain

    figures: dict[str, Any] = {}
    for rate, wrong, p_name in (("wer", "errors", "p"), ("ser", "wrong_strings", "ser_p")):
        errors, baseline_errors = _counts(scores, wrong), _counts(baseline, wrong)
        figures[p_name] = paired_p_over_seeds(errors, baseline_errors)
        if baseline_errors.any():
            figures[f"{rate}_gain"] = relative_gain(errors, baseline_errors)
            figures[f"{rate}_gain_interval"] = gain_interval(errors, baseline_errors)
    return figures


def _baseline(config: Config, name: str) -> str | None:
    """Return the name of the system to compare this one with, or None if there is none.

    That is the report's baseline if it names one. Otherwise it is the ML system that this one
    starts from, if that is listed, or else the first system.
    """
    if chosen := config.report.baseline:
        return chosen if chosen != name else None

    def start_of(name: str) -> object:
        return msgspec.structs.replace(config.systems[name], discriminative=Discriminative())

    ml_systems = [n for n, settings in config.systems.items() if not settings.discriminative.is_on]
    starts = [other for other in ml_systems if start_of(other) == start_of(name)]
    first_system = next(iter(config.systems))
    return next((other for other in (*starts, first_system) if other != name), None)


def _system_record(seeds: Mapping[int, Outcome], baseline: Mapping[int, Outcome]) -> dict[str, Any]:
    outcome = next(iter(seeds.values()))
    system = outcome.last.final
    no_gain = [in_fold for run in seeds.values() for in_fold in run.no_gain]
    record: dict[str, Any] = {"dev": None}
    for part in ("dev", "test"):
        if getattr(outcome, part).utterances:
            scored = {seed: getattr(run, part) for seed, run in seeds.items()}
            record[part] = evaluate(scored, [getattr(run, part) for run in baseline.values()])
    record |= msgspec.to_builtins(system.ml) | (msgspec.to_builtins(system.discriminative) or {})
    return record | {
        "seconds": dict(outcome.seconds),
        "states": system.model.hmms.state_count,
        "gaussians": system.model.hmms.gaussian_count,
        "no_gain": all(no_gain),
        "folds_without_gain": sum(no_gain),
    }


def error_count(figures: Mapping[str, Any]) -> float:
    """Return the number of word errors in a set's figures, which is a mean if there are seeds."""
    return figures["substitutions"] + figures["deletions"] + figures["insertions"]


def has_enough_words(figures: Mapping[str, Any] | None) -> bool:
    """Return whether a dev set's figures rest on enough words to show, or to choose by."""
    return figures is not None and figures["words"] >= FEWEST_DEV_WORDS


def compare(config: Config, outcomes: Mapping[str, Mapping[int, Outcome]]) -> Results:
    """Return every system's figures, and the name of the best on dev.

    `outcomes` is keyed by the system's name and then by its seed.
    """
    systems: dict[str, Any] = {}
    for name, outcome in outcomes.items():
        baseline = _baseline(config, name)
        record = _system_record(outcome, outcomes[baseline] if baseline else {})
        systems[name] = record | {"baseline": baseline}

    def dev_errors(name: str) -> tuple[float, float]:
        dev = systems[name]["dev"]
        return (dev["wer"], dev["ser"]) if has_enough_words(dev) else (0, 0)

    return {
        "version": VERSION,
        "systems": systems,
        # A tie goes to the later system, as configs list the wider margins later.
        "best": min(reversed(systems), key=dev_errors),
        "folds": config.data.folds,
        "seeds": config.data.seeds,
        "report": msgspec.to_builtins(config.report),
    }
