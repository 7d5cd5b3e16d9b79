"""A function for each command that trains or prepares. Bad input raises InputError."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

from hmmdt import archive
from hmmdt.corpus import read_corpus
from hmmdt.corpus.kaldi import write_directory
from hmmdt.errors import refuse
from hmmdt.experiment.config import BUNDLED, Config, load_config
from hmmdt.experiment.folder import Folder, claim
from hmmdt.experiment.material import Material
from hmmdt.experiment.results import Results
from hmmdt.experiment.run import (
    STAGES,
    check,
    data_identity,
    read_corpora,
    run_experiment,
    splits,
    stage_number,
)
from hmmdt.experiment.systems import Trained, Trainer
from hmmdt.model import Model, load_model
from hmmdt.parallel import Workers, start_workers
from hmmdt.recognizer import Recognizer, load
from hmmdt.settings import Settings

Where = str | PathLike[str]

DEMO = Path(__file__).parent / "digits"


class Options(TypedDict, total=False):
    """Keyword arguments that the functions here share."""

    settings: Mapping[str, Any]  # by dotted key, as --set takes them
    jobs: int | None
    scheduler: str | None
    overwrite: bool
    allow_pipes: bool


def _config(path: Where | None, options: Options, **data: Where | None) -> Config:
    paths = {f"data.{part}": str(place) for part, place in data.items() if place}
    return load_config(Path(path) if path else None, {**options.get("settings", {}), **paths})


@contextmanager
def _working_in(out: Where, config: Config, options: Options) -> Iterator[tuple[Folder, Workers]]:
    for data in filter(None, (config.data.train, config.data.dev, config.data.test)):
        if Path(out).resolve() == Path(data).resolve():
            raise refuse(out, "is also an input", "Choose another folder for the output")
    with (
        claim(Path(out), options.get("overwrite", False)) as folder,
        start_workers(options.get("jobs"), options.get("scheduler")) as workers,
    ):
        yield folder, workers


def run(
    config: Where,
    out: Where | None = None,
    *,
    train: Where | None = None,
    dev: Where | None = None,
    test: Where | None = None,
    stage: int | str = 1,
    stop_stage: int | str = len(STAGES),
    **options: Unpack[Options],
) -> Results | None:
    """Train and compare the systems of a config. Returns what results.json holds, once decoded."""
    loaded = _config(config, options, train=train, dev=dev, test=test)
    first, last = stage_number(stage), stage_number(stop_stage)
    with _working_in(out or Path("exp", Path(config).stem), loaded, options) as (folder, workers):
        return run_experiment(
            loaded, folder, workers, first, last, options.get("allow_pipes", False)
        )


def train(
    data: Where,
    out: Where,
    *,
    dev: Where | None = None,
    test: Where | None = None,
    config: Where | None = None,
    **options: Unpack[Options],
) -> Recognizer:
    """The most accurate recogniser that hmmdt can make from these recordings."""
    run(config or BUNDLED / "best.toml", out, train=data, dev=dev, test=test, **options)
    return load(out)


def demo(out: Where = "exp/demo", **options: Unpack[Options]) -> Results | None:
    """ML, MCE and LM-MCE on the synthetic digits that come with hmmdt."""
    return run(BUNDLED / "demo.toml", out, train=DEMO / "train", test=DEMO / "test", **options)


def _shared(config: Config) -> Settings:
    return config.systems.get("ml") or next(iter(config.systems.values()))


def validate(
    data: Where, *, dev: Where | None = None, test: Where | None = None, **options: Unpack[Options]
) -> dict[str, dict[str, float]]:
    """Read every list and recording, and raise with all the problems. Returns each set's size."""
    from tempfile import TemporaryDirectory

    config = _config(None, options, train=data, dev=dev, test=test)
    corpora, features = (
        read_corpora(config.data, options.get("allow_pipes", False)),
        _shared(config).features,
    )
    with start_workers(options.get("jobs")) as workers, TemporaryDirectory() as scratch:
        material = Material(corpora, Path(scratch), workers)
        check(material, features)
        return {part: material.size(part, features) for part in corpora}


def make_features(
    data: Where, out: Where, *, config: Where | None = None, **options: Unpack[Options]
) -> dict[str, float]:
    """Make `out` a DATA with cached features, which later stages find there. Returns its size."""
    loaded = _config(config, options, train=data)
    transcribed = not (Path(data) / "wav.scp").exists() or (Path(data) / "text").exists()
    corpus = read_corpus(
        Path(data), transcribed=transcribed, allow_pipes=options.get("allow_pipes", False)
    )
    features = _shared(loaded).features
    with _working_in(out, loaded, options) as (folder, workers):
        material = Material({"train": corpus}, folder.path, workers)
        check(material, features)
        folder.begin(archive.digest("features", [u.id for u in corpus.utterances]))
        write_directory(folder.path, corpus.utterances)
        folder.finish(material.files())
        return material.size("train", features)


def _train_one(
    config: Config, settings: Settings, start: Model | None, out: Where, options: Options
) -> dict[str, Any]:
    corpora = read_corpora(config.data, options.get("allow_pipes", False))
    corpora.pop("test", None)
    features = start.features if start else settings.features
    with _working_in(out, config, options) as (folder, workers):
        material = Material(corpora, folder.path, workers)
        check(material, features)
        folder.begin(archive.digest(settings, start, data_identity(material, features)))
        (split,) = splits(corpora, 0)
        trainer = Trainer(material, split.train, split.dev, settings, workers, folder)
        if start:
            trained = trainer.discriminative(Trained(start, archive.digest(start)))
        else:
            trained = trainer.ml()
        trained.model.save(folder.output("model.npz"))
        folder.finish(material.files())
    return {
        "model": str(folder.path / "model.npz"),
        "dev": trainer.dev_score(trained).as_dict(),
        "no_gain": trained.details.get("no_gain", False),
    }


def train_ml(
    data: Where,
    out: Where,
    *,
    dev: Where | None = None,
    config: Where | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Write out/model.npz, trained by Baum-Welch. Returns its path and its errors on dev."""
    loaded = _config(config, options, train=data, dev=dev)
    return _train_one(loaded, _shared(loaded), None, out, options)


def train_mce(
    model: Where,
    data: Where,
    out: Where,
    *,
    dev: Where | None = None,
    criterion: str | None = None,
    config: Where | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Like `train_ml`, but on from a model, by a discriminative criterion: lm-mce by default."""
    settings = dict(options.get("settings", {}))
    criterion = criterion or settings.get("discriminative.criterion")
    if not criterion:
        named = [s.discriminative.criterion for s in _config(config, options).systems.values()]
        criterion = "lm-mce" if "lm-mce" in named or named[-1] == "ml" else named[-1]
    options = options | {"settings": settings | {"discriminative.criterion": criterion}}
    loaded = _config(config, options, train=data, dev=dev)
    own = loaded.systems.get(criterion) or [*loaded.systems.values()][-1]
    return _train_one(loaded, own, load_model(Path(model)), out, options)


def report(experiment: Where) -> Path:
    """Draw report.html again from a finished experiment's files."""
    from hmmdt.experiment.report import write_report

    if not (Path(experiment) / "details.json").exists():
        raise refuse(
            experiment, "holds no finished experiment", "Give a folder from `hmmdt run` or `train`"
        )
    with claim(Path(experiment), overwrite=True) as folder:
        return write_report(folder)
