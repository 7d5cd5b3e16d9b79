"""Training one system on one split of the data. Each stage is named by all that it depends on."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hmmdt import __version__, archive, confidence, criteria, pruning
from hmmdt.adaptation import estimate_transforms
from hmmdt.arrays import Array
from hmmdt.decoder import ADAPTATION_PASSES
from hmmdt.errors import refuse
from hmmdt.experiment.folder import Folder
from hmmdt.experiment.sets import Sets
from hmmdt.features.dataset import UNKNOWN, Dataset
from hmmdt.features.mfcc import CEPSTRA
from hmmdt.features.view import View, derivatives
from hmmdt.files import read_text
from hmmdt.grammar import count_pairs
from hmmdt.model import Model
from hmmdt.progress import log
from hmmdt.scoring import Score, score
from hmmdt.settings import Ml
from hmmdt.training.baum_welch import align, fits
from hmmdt.training.checkpoint import Checkpoint
from hmmdt.training.gpd import Descent, histogram
from hmmdt.training.ml import MlTraining
from hmmdt.training.rivals import Contest
from hmmdt.training.tuning import tune
from hmmdt.words import fold


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    key: str = ""
    seconds: float = 0.0
    dev_words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    transforms: Array | None = None  # of the training speakers
    details: dict[str, Any] = field(default_factory=dict)


def _lengths(settings: Ml, vocabulary: Sequence[str]) -> Array:
    """States for each word, then silence's. Words that a table leaves out are measured."""
    states = settings.states
    table = {fold(word): n for word, n in states.items()} if isinstance(states, dict) else {}
    lengths = [table.get(fold(w), states if isinstance(states, int) else 0) for w in vocabulary]
    return np.array([*lengths, settings.silence_states])


@dataclass
class Trainer(Sets):
    folder: Folder
    may_train: bool = True  # false if every stage must be on disk already

    def ml(self) -> Trained:
        return self._stage("ml", self._ml_inputs, self._train_ml)

    def discriminative(self, start: Trained) -> Trained:
        own = self.settings.discriminative
        if own.criterion == "ml":
            return start
        code = read_text(Path(own.criterion.rpartition(":")[0])) if ":" in own.criterion else ""
        data = self._examples(start.model).identity(), self._dev(start.model).identity()
        inputs = start.key, own, code, self.settings.seed, self.settings.decoding.exact, data
        return self._stage(own.criterion, inputs, partial(self._descend, start))

    def final(self, tuned: Trained) -> Trained:
        """The same training on train and dev together, with every choice as `tuned` made it."""
        if not (self.settings.examples.final_pass and self.dev):
            return tuned
        both = replace(self, train=[*self.train, *self.dev], dev=[])
        result = start = both._stage(
            "final ml", both._ml_inputs, partial(both._train_ml, tuned=False)
        )
        if rates := tuned.details.get("rates"):
            replay = partial(both._replay, start, tuned, rates)
            result = both._stage("final", (start.key, tuned.key), replay)
        model = replace(
            result.model,
            tuning=tuned.model.tuning,
            calibration=tuned.model.calibration,
            training=tuned.model.training | {"final_pass_utterances": len(both.train)},
        )
        seconds = tuned.seconds + start.seconds + result.seconds * (result is not start)
        return replace(
            tuned, model=model, key=archive.digest(result.key, tuned.key), seconds=seconds
        )

    def _stage(self, name: str, inputs: object, make: Callable[[Checkpoint], Trained]) -> Trained:
        key = archive.digest(__version__, name, inputs)

        def timed(checkpoint: Checkpoint) -> Trained:
            if not self.may_train:
                raise refuse(
                    "--stage", f"skips '{name}', which has not been trained", "Start earlier"
                )
            began = time.perf_counter()
            trained = make(checkpoint)
            return replace(trained, key=key, seconds=time.perf_counter() - began)

        return self.folder.stage(key, Trained, timed)

    @property
    def _ml_inputs(self) -> object:
        s, data = self.settings, (self._examples().identity(), self._dev().identity())
        return (
            s.seed,
            self.material.resolved(s.features),
            s.examples,
            s.ml,
            s.decoding,
            self._vocabulary,
            data,
        )

    def _train_ml(self, checkpoint: Checkpoint, tuned: bool = True) -> Trained:
        settings, words, data = self.settings, self._vocabulary, self._examples()
        if not len(data):
            raise refuse("The training data", "is all silent or too short", "Check the recordings")
        sums = data.table["sums"].sum(axis=0, dtype=np.float64)
        view = View(sums[:-1] / sums[-1], derivatives(CEPSTRA))
        check = partial(self._dropped, data=data, vocabulary=words)
        training = MlTraining(
            data, _lengths(settings.ml, words), settings.ml, settings.seed, self.workers, check
        )
        state = training.run(view, checkpoint)
        if dropped := check(state.hmms):
            log.warning(
                f"Left out {len(dropped)} as silent or too short for their words: "
                + " ".join(dropped)
            )
        originals = dict(zip(data.ids, data.transcripts, strict=True)).values()
        grammar = settings.decoding.grammar
        if grammar == "auto":
            grammar = "word" if max(map(len, originals)) <= 1 else "loop"
        bigram = settings.decoding.bigram and grammar == "loop"
        model = Model(
            words=words,
            features=self.material.resolved(settings.features),
            view=state.view,
            hmms=state.hmms,
            grammar=grammar,
            target=state.target,
            word_pairs=count_pairs(originals, len(words)) if bigram else None,
            training={
                "version": __version__,
                "criterion": "ml",
                "utterances": len(self._share) - len(dropped),
                "seed": settings.seed,
                "examples": msgspec.to_builtins(settings.examples),
                "ml": msgspec.to_builtins(settings.ml),
            },
        )
        details = {"likelihoods": list(state.likelihoods), "dropped": dropped}
        trained = Trained(model, transforms=state.transforms, details=details)
        return (
            self._tuned(trained, self.prepared(model, self.dev or self._share))
            if tuned
            else trained
        )

    def _tuned(self, trained: Trained, dev: Dataset) -> Trained:
        model, dev = trained.model, dev[dev.lengths > 0]
        if len(dev):
            model = replace(model, tuning=tune(model.hmms, dev, model.bigram, self.workers))
            # As lone files, which fit least well: with speaker ids, fewer right words are doubted.
            lone = dev.with_column("speaker", np.full(len(dev), UNKNOWN)).viewed(model.view)
            sample = lone[:: len(dev) // confidence.ENOUGH_UTTERANCES + 1].chunks()
            found = self.workers.sum(confidence.examples, (model.hmms, model.graph()), sample)
            model = replace(model, calibration=confidence.calibrate(found))
        return replace(trained, model=model, dev_words=self.heard(model, self.dev or self._share))

    def dev_score(self, trained: Trained) -> Score:
        return score({u.id: u.words or () for u in self.dev or self._share}, trained.dev_words)

    def _descent(self, start: Trained, tuned: Model, shifts: tuple[int, int]) -> Descent:
        model, own = start.model, self.settings.discriminative
        data = self._examples(model)
        self._dropped(model.hmms, data, model.words)
        data = data.viewed(model.view).adapted(start.transforms)
        data = data[fits(model.hmms, data)]
        if model.target and start.transforms is None:
            guide = partial(align, model.hmms)
            for _ in range(ADAPTATION_PASSES):
                data = data.adapted(estimate_transforms(model.target, data, guide, self.workers))
        rivals = criteria.rival_count(own, len(model.words) * (model.grammar == "word"))
        beam = pruning.EXACT if self.settings.decoding.exact else tuned.beam
        contest = Contest(model.flat_grammar, tuned.flat_penalty, beam, rivals, own.scale)
        criterion = criteria.make_criterion(own, shifts, len(self._share))
        return Descent(data, contest, criterion, own, self.settings.seed, self.workers)

    def _descend(self, start: Trained, checkpoint: Checkpoint) -> Trained:
        model, own = start.model, self.settings.discriminative
        descent = self._descent(start, model, criteria.default_shifts(own))
        dev = self.prepared(model, self.dev or self._share)
        known = dev[np.array([UNKNOWN not in words for words in dev.transcripts])]
        known = known[fits(model.hmms, known)]
        ranges = [criteria.default_shifts(own)]
        if own.shifts == "auto":
            ranges = criteria.suggest_shifts(descent.first_measures(model.hmms))
        states = {}
        for shifts in ranges:
            criterion = criteria.make_criterion(own, shifts, len(self._share))
            states[shifts] = replace(descent, criterion=criterion).run(
                model.hmms, known if len(known) else descent.train, checkpoint.part(shifts)
            )
        shifts = min(states, key=lambda shifts: states[shifts].best_risk)
        state = states[shifts]
        details = {
            "epochs": [asdict(epoch) for epoch in state.history],
            "shifts": shifts,
            "h": criteria.kernel_width(own, len(self._share)),
            "kernel": own.kernel,
            "rivals": descent.contest.rivals,
            "penalty": descent.contest.penalty,
            "d_before": histogram(state.before),
            "d_after": histogram(state.after),
        }
        if not start.dev_words:
            start = replace(start, dev_words=self.heard(model, self.dev or self._share))
        if state.best.rates:
            how = {"criterion": own.criterion, "shifts": shifts, "epochs": len(state.best.rates)}
            how["discriminative"] = msgspec.to_builtins(own)
            better = replace(model, hmms=state.best.hmms, training=model.training | how)
            trained = self._tuned(
                Trained(better, details=details | {"rates": state.best.rates}), dev
            )
            before, after = self.dev_score(start), self.dev_score(trained)
            if after.errors <= before.errors and after.wrong_strings <= before.wrong_strings:
                return trained
        log.warning(
            f"{own.criterion} found no gain on dev, so it keeps the model that it started from"
        )
        return replace(start, transforms=None, details=details | {"no_gain": True})

    def _replay(
        self, start: Trained, tuned: Trained, rates: list[float], checkpoint: Checkpoint
    ) -> Trained:
        descent = self._descent(start, tuned.model, tuple(tuned.details["shifts"]))
        descent.contest = descent.contest._replace(penalty=tuned.details["penalty"])
        return Trained(
            replace(start.model, hmms=descent.replay(start.model.hmms, rates, checkpoint))
        )
