"""A whole experiment: features, ML, discriminative training, decoding and the report."""

import json
import time
from collections import defaultdict
from itertools import product

import msgspec

from hmmdt.acoustic.model_file import save_model
from hmmdt.experiment.checks import check
from hmmdt.experiment.config import Config
from hmmdt.experiment.corpora import Corpora
from hmmdt.experiment.exports import as_csv, as_latex
from hmmdt.experiment.lexicons import Lexicons
from hmmdt.experiment.parts import read_parts
from hmmdt.experiment.results import Outcome, Results, compare
from hmmdt.experiment.side_by_side import train_side_by_side
from hmmdt.experiment.split_data import SplitData
from hmmdt.experiment.splits import Split, cross_validation, single_split
from hmmdt.experiment.stages import Plan, Stage
from hmmdt.experiment.systems import Trainer
from hmmdt.experiment.workspace import Workspace
from hmmdt.support import archive
from hmmdt.support.errors import listing
from hmmdt.support.files import write
from hmmdt.support.outputs import CONFIG
from hmmdt.support.progress import log
from hmmdt.training.discriminative.catalogue import code_digest

FILES = (CONFIG, "model.npz", "results.json", "results.csv", "results.tex", "details.json",
         "report.html")  # fmt: skip
SYSTEM_FILES = ("model.npz", "dev.hyp", "test.hyp", "*.seed*.hyp")


class Experiment:
    """Making one reads and checks the data. `run` does the rest."""

    def __init__(self, config: Config, space: Workspace, plan: Plan) -> None:
        began = time.perf_counter()
        self.config = config
        self.outputs = space.outputs
        self.cache = space.cache
        self.plan = plan
        with_background = any(own.ml.background_mixtures for own in config.systems.values())
        self.lexicons = Lexicons(config.systems.values())
        parts = read_parts(
            config.data,
            space.allow_pipes,
            with_background=with_background,
            lexicon=self.lexicons.merged,
        )
        self.lexicons.require_training_words(parts)
        self.corpora = Corpora(parts, self.cache.folder, space.workers, plan.redoes(Stage.FEATURES))
        self.front_end = self.corpora.front_end(next(iter(config.systems.values())).features)
        check(self.corpora, self.front_end, config.data, self.lexicons.are_all_phones)
        self.feature_seconds = time.perf_counter() - began
        self.outcomes: dict[str, dict[int, Outcome]] = defaultdict(dict)  # by name and seed

    def run(self) -> Results | None:
        """The stages of the plan. Returns the results, if it gets as far as decoding."""
        self.outputs.begin(self._identity(), self._file_patterns())
        self._publish_config()
        if not self.plan.reaches(Stage.TRAIN_ML):
            return None
        splits = self._splits()
        data = self.config.data
        runs = list(product(enumerate(splits, 1), range(data.seeds), self.config.systems))
        if self.corpora.workers.remote_threads > 1 and len(runs) > 1:
            trainers = [self._trainer(name, split, repeat) for (_, split), repeat, name in runs]
            train_side_by_side(trainers, self.corpora.workers)
        for (number, split), repeat, name in runs:
            fold = f", fold {number} of {len(splits)}" if data.folds else ""
            seed = f", seed {repeat + 1} of {data.seeds}" if data.seeds > 1 else ""
            log.info(f"System {name}{fold}{seed}")
            self._train_and_test(name, repeat, split, f"{number}-" if fold else "")
        if not self.plan.reaches(Stage.DECODE):
            self.outputs.publish()
            self._publish_config()
            if left := self.outputs.earlier_work():
                log.warning(f"Until decoding is run, these are from earlier work: {listing(left)}")
            return None

        results = compare(self.config, self.outcomes)
        results["seconds"] = {"features": self.feature_seconds}
        self._publish_results(results)
        if self.plan.reaches(Stage.REPORT):
            self._publish_report(results["best"], splits[-1])
        self.cache.prune(self.corpora.cache_keys())
        return results

    def _file_patterns(self) -> list[str]:
        """Return the names of all the files that an experiment writes, with wildcards."""
        of_systems = [f"{name}/{file}" for name in self.config.systems for file in SYSTEM_FILES]
        return [*FILES, *of_systems]

    def _identity(self) -> str:
        systems, data = self.config.systems, self.config.data
        code = Stage.DECODE.code, [code_digest(own.discriminative) for own in systems.values()]
        return archive.digest(
            code,
            self.lexicons.digest(),
            systems,
            data.folds,
            data.seeds,
            self.corpora.digest(self.front_end),
        )

    def _splits(self) -> list[Split]:
        fingerprint = self.corpora.fingerprints(self.front_end)
        if self.config.data.folds:
            return cross_validation(
                self.corpora.parts, self.config.data.folds, fingerprint, self.lexicons.needs
            )
        return [single_split(self.corpora.parts, fingerprint, self.lexicons.needs)]

    def _trainer(self, name: str, split: Split, repeat: int = 0) -> Trainer:
        own = self.config.systems[name]
        own = msgspec.structs.replace(own, seed=own.seed + repeat)
        front_end = self.corpora.front_end(own.features)
        has_background = own.ml.background_mixtures > 0
        data = SplitData(
            self.corpora,
            split,
            own.examples,
            own.seed,
            front_end,
            has_background,
            lexicon=self.lexicons.of(own),
        )
        return Trainer(data, own, self.config.data.model_units, self.cache, self.plan)

    def _train_and_test(self, name: str, repeat: int, split: Split, id_prefix: str) -> None:
        trainer = self._trainer(name, split, repeat)
        if (finished := trainer.run()) is None:
            return
        system, decoded = finished
        if not (self.config.data.folds or repeat):
            save_model(self.outputs.output(f"{name}/model.npz"), system.model)
        outcome = self.outcomes[name].setdefault(trainer.settings.seed, Outcome(system))
        outcome.last = system
        outcome.dev.add(split.dev, split.speakers_of(split.dev), system.dev_hypotheses, id_prefix)
        outcome.no_gain.append(system.no_gain)
        outcome.seconds["train"] += system.seconds
        if decoded:
            outcome.test.add(split.test, split.speakers_of(split.test), decoded.hypotheses)
            outcome.seconds["decode_test"] += decoded.seconds

    def _publish_config(self) -> None:
        """Unless the folder still holds work that the old one describes."""
        if not self.outputs.earlier_work():
            write(self.outputs.output(CONFIG), self.config.as_toml())
            self.outputs.publish()

    def _first_seed(self, name: str) -> Outcome:
        return self.outcomes[name][self.config.systems[name].seed]

    def _publish_hypotheses(self, name: str, seed: int, outcome: Outcome) -> None:
        suffix = "hyp" if outcome is self._first_seed(name) else f"seed{seed}.hyp"
        for part, scored in (("dev", outcome.dev), ("test", outcome.test)):
            if lines := [
                " ".join([key, *words]) for key, words in sorted(scored.hypotheses.items())
            ]:
                write(self.outputs.output(f"{name}/{part}.{suffix}"), "\n".join(lines) + "\n")

    def _publish_results(self, results: Results) -> None:
        for name, seeds in self.outcomes.items():
            for seed, outcome in seeds.items():
                self._publish_hypotheses(name, seed, outcome)
        if not self.config.data.folds:
            save_model(
                self.outputs.output("model.npz"), self._first_seed(results["best"]).last.model
            )
        write(self.outputs.output("results.csv"), as_csv(results))
        write(self.outputs.output("results.tex"), as_latex(results))
        write(self.outputs.output("results.json"), json.dumps(results, indent=1))
        write(self.outputs.output(CONFIG), self.config.as_toml())
        self.outputs.finish(self._file_patterns())

    def _publish_report(self, best: str, last_split: Split) -> None:
        from hmmdt.experiment.report.details import gather_details
        from hmmdt.experiment.report.page import write_report

        details = gather_details(self._trainer(best, last_split), self._first_seed(best))
        write(self.outputs.output("details.json"), json.dumps(details))
        self.outputs.publish()
        write_report(self.outputs)
