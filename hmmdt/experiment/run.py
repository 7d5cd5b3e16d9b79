"""A whole experiment: features, ML, discriminative training, decoding and the report."""

import json
import time
from collections import defaultdict
from itertools import product

import msgspec

from hmmdt.acoustic.model_file import save_model
from hmmdt.experiment.config import Config
from hmmdt.experiment.exports import as_csv, as_latex
from hmmdt.experiment.inputs import GUESSES, Inputs
from hmmdt.experiment.results import Outcome, Results, compare
from hmmdt.experiment.side_by_side import train_side_by_side
from hmmdt.experiment.stages import Plan, Stage
from hmmdt.experiment.systems import Job
from hmmdt.experiment.workspace import Workspace
from hmmdt.support import archive
from hmmdt.support.errors import listing
from hmmdt.support.files import write
from hmmdt.support.outputs import CONFIG
from hmmdt.support.progress import log
from hmmdt.training.discriminative.catalogue import code_digest
from hmmdt.training.splits import Split

FILES = (CONFIG, "model.npz", "results.json", "results.csv", "results.tex", "details.json",
         "report.html", GUESSES)  # fmt: skip
SYSTEM_FILES = ("model.npz", "dev.hyp", "test.hyp", "*.seed*.hyp")


class Experiment:
    """One run of a config. The constructor reads and checks the data, and `run` does the rest."""

    def __init__(self, config: Config, space: Workspace, plan: Plan) -> None:
        began = time.perf_counter()
        self.config = config
        self.outputs = space.outputs
        self.cache = space.cache
        self.plan = plan
        systems = list(config.systems.values())
        self.inputs = Inputs(config.data, systems, space, redo=plan.redoes(Stage.FEATURES))
        self.corpora = self.inputs.corpora
        self.feature_seconds = time.perf_counter() - began
        self.outcomes: dict[str, dict[int, Outcome]] = defaultdict(dict)  # by name and seed

    def run(self) -> Results | None:
        """Run the plan's stages. Return the results, or None if the plan stops before decoding."""
        self.outputs.begin(self._identity(), self._file_patterns())
        self.inputs.write_guesses(self.outputs)
        self._publish_config()
        if not self.plan.reaches(Stage.TRAIN_ML):
            return None
        splits = self.inputs.splits()
        data = self.config.data
        runs = list(product(enumerate(splits, 1), range(data.seeds), self.config.systems))
        if self.corpora.workers.remote_threads > 1 and len(runs) > 1:
            jobs = [self._job(name, split, repeat) for (_, split), repeat, name in runs]
            train_side_by_side(jobs, self.corpora.workers)
        for (number, split), repeat, name in runs:
            fold = f", fold {number} of {len(splits)}" if data.folds else ""
            seed = f", seed {repeat + 1} of {data.seeds}" if data.seeds > 1 else ""
            log.info(f"System {name}{fold}{seed}")
            self._train_and_test(name, repeat, split, f"{number}-" if fold else "")
        if not self.plan.reaches(Stage.DECODE):
            self.outputs.publish()
            self._publish_config()
            if old := self.outputs.earlier_work():
                log.warning(f"Until decoding is run, these are from earlier work: {listing(old)}")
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
        system_files = [f"{name}/{file}" for name in self.config.systems for file in SYSTEM_FILES]
        return [*FILES, *system_files]

    def _identity(self) -> str:
        """Return a hash of the code, settings and data that the results depend on."""
        systems, data = self.config.systems, self.config.data
        criteria_code = [code_digest(system.discriminative) for system in systems.values()]
        code = Stage.DECODE.code, criteria_code
        return archive.digest(code, systems, data.folds, data.seeds, self.inputs.digest())

    def _job(self, name: str, split: Split, repeat: int = 0) -> Job:
        settings = self.config.systems[name]
        settings = msgspec.structs.replace(settings, seed=settings.seed + repeat)
        return Job(self.inputs.training_data(settings, split), self.cache, self.plan)

    def _train_and_test(self, name: str, repeat: int, split: Split, id_prefix: str) -> None:
        job = self._job(name, split, repeat)
        if (finished := job.run()) is None:
            return
        trained, test_words = finished
        if not (self.config.data.folds or repeat):
            save_model(self.outputs.output(f"{name}/model.npz"), trained.final.model)
        outcome = self.outcomes[name].setdefault(job.data.settings.seed, Outcome(trained))
        outcome.last = trained
        outcome.dev.add(
            split.dev, split.speakers_of(split.dev), trained.final.dev_hypotheses, id_prefix
        )
        outcome.no_gain.append(trained.final.no_gain)
        for task, seconds in job.seconds.items():
            outcome.seconds[task] += seconds
        if test_words:
            outcome.test.add(split.test, split.speakers_of(split.test), test_words)

    def _publish_config(self) -> None:
        """Write config.toml, unless the folder still holds work that the old one describes."""
        if not self.outputs.earlier_work():
            write(self.outputs.output(CONFIG), self.config.as_toml())
            self.outputs.publish()

    def _first_seed(self, name: str) -> Outcome:
        return self.outcomes[name][self.config.systems[name].seed]

    def _publish_hypotheses(self, name: str, seed: int, outcome: Outcome) -> None:
        suffix = "hyp" if outcome is self._first_seed(name) else f"seed{seed}.hyp"
        for part, scored in (("dev", outcome.dev), ("test", outcome.test)):
            lines = [" ".join([key, *words]) for key, words in sorted(scored.hypotheses.items())]
            if lines:
                write(self.outputs.output(f"{name}/{part}.{suffix}"), "\n".join(lines) + "\n")

    def _publish_results(self, results: Results) -> None:
        for name, seeds in self.outcomes.items():
            for seed, outcome in seeds.items():
                self._publish_hypotheses(name, seed, outcome)
        if not self.config.data.folds:
            best = self._first_seed(results["best"]).last.final
            save_model(self.outputs.output("model.npz"), best.model)
        write(self.outputs.output("results.csv"), as_csv(results))
        write(self.outputs.output("results.tex"), as_latex(results))
        write(self.outputs.output("results.json"), json.dumps(results, indent=1))
        write(self.outputs.output(CONFIG), self.config.as_toml())
        self.outputs.finish(self._file_patterns())

    def _publish_report(self, best: str, last_split: Split) -> None:
        from hmmdt.experiment.report.details import gather_details
        from hmmdt.experiment.report.page import write_report

        details = gather_details(self._job(best, last_split).data, self._first_seed(best))
        write(self.outputs.output("details.json"), json.dumps(details))
        self.outputs.publish()
        write_report(self.outputs)
