"""A function for each command that trains or prepares. Bad input raises InputError.

Most take these keyword arguments:

speaker_pattern : str
    A regular expression whose first group, in a file's path, is the speaker.
settings : mapping
    Values by dotted key, as --set takes them: ``{"ml.mixtures": 4}``.
jobs : int
    Threads; by default, the usable cores. No result depends on it.
scheduler : str
    The address of a Dask cluster to work on.
overwrite : bool
    Whether files in the output folder may be replaced that come from other work, or were changed.
allow_pipes : bool
    Whether the shell commands in a wav.scp may be run.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

from hmmdt.acoustic.model_file import load_model
from hmmdt.experiment import single_stage
from hmmdt.experiment.config import Config, load_config
from hmmdt.experiment.config_file import BUNDLED
from hmmdt.experiment.inputs import Inputs
from hmmdt.experiment.parts import training_paths
from hmmdt.experiment.results import Results
from hmmdt.experiment.run import Experiment
from hmmdt.experiment.stages import Plan, Stage, stage_number
from hmmdt.experiment.workspace import Workspace, open_workspace
from hmmdt.recognizer import Recognizer, load
from hmmdt.support.errors import refuse
from hmmdt.support.files import Where
from hmmdt.support.outputs import EXPERIMENT, locked
from hmmdt.support.source import DEMO
from hmmdt.training.discriminative import catalogue
from hmmdt.training.discriminative.interface import Criterion
from hmmdt.warm_up import warm_up

Overrides = Mapping[str, Any] | None
Data = Where | Sequence[Where]  # one DATA, or several to pool


def _paths(data: Data) -> str | list[str]:
    return str(data) if isinstance(data, str | PathLike) else [str(path) for path in data]


def _config(path: Where | None, settings: Overrides, **parts: Data | None) -> Config:
    overrides = {**(settings or {}), **{f"data.{k}": _paths(v) for k, v in parts.items() if v}}
    return load_config(Path(path) if path else None, overrides)


@contextmanager
def _working_in(
    out: Where,
    command: str,
    config: Config,
    overwrite: bool,
    jobs: int | None,
    scheduler: str | None,
    allow_pipes: bool,
) -> Iterator[Workspace]:
    for data in filter(None, (*training_paths(config.data), config.data.dev, config.data.test)):
        if Path(out).resolve() == Path(data).resolve():
            raise refuse(out, "is also an input", "Choose another folder for the output")
    with open_workspace(Path(out), command, overwrite, jobs, scheduler, allow_pipes) as space:
        warm_up()
        yield space


def run(
    config: Where,
    out: Where | None = None,
    *,
    train: Data | None = None,
    dev: Where | None = None,
    test: Where | None = None,
    stage: int | str | None = None,
    stop_stage: int | str = Stage.REPORT.value,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> Results | None:
    """Train and compare the systems of a config.

    Parameters
    ----------
    config
        A TOML file, or the name of a bundled one.
    out
        The experiment's folder; by default exp/ and the config's name.
    stage
        Do this stage and the later ones again. By default only what is missing is done.
    stop_stage
        The last stage to run.

    Returns
    -------
    What results.json holds, if the run gets as far as decoding.
    """
    loaded = _config(
        config, settings, train=train, dev=dev, test=test, speaker_pattern=speaker_pattern
    )
    loaded.refuse_unused()
    plan = Plan(None if stage is None else stage_number(stage), stage_number(stop_stage))
    out = out or Path("exp", Path(config).stem)
    with _working_in(out, EXPERIMENT, loaded, overwrite, jobs, scheduler, allow_pipes) as space:
        return Experiment(loaded, space, plan).run()


def run_training(
    data: Data,
    out: Where,
    *,
    encoder: Where | None = None,
    lexicon: Where | None = None,
    background: Data | None = None,
    config: Where | None = None,
    settings: Overrides = None,
    **options: Any,
) -> Results | None:
    """What `hmmdt train` does: `run`, with the bundled config that suits the front end."""
    overrides = dict(settings or {})
    if encoder:
        overrides["features.encoder"] = str(encoder)
    if lexicon:
        overrides["ml.lexicon"] = str(lexicon)
    if background:
        overrides["data.background"] = _paths(background)
    bundled = "encoder.toml" if overrides.get("features.encoder") else "best.toml"
    return run(config or BUNDLED / bundled, out, train=data, settings=overrides, **options)


def train(
    data: Data,
    out: Where,
    *,
    dev: Where | None = None,
    test: Where | None = None,
    encoder: Where | None = None,
    lexicon: Where | None = None,
    background: Data | None = None,
    config: Where | None = None,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> Recognizer:
    """The most accurate recogniser that hmmdt can make from these recordings.

    Parameters
    ----------
    data
        One DATA, or a list of them to pool.
    encoder
        "whisper-tiny", "whisper-base", "whisper-small" or a folder, in place of cepstra.
    lexicon
        A file of pronunciations. The model then has phones, and can say words that nobody recorded.
    background
        Files or folders of audio that holds none of the words.
    """
    if _config(config, settings).data.folds:
        raise refuse("data.folds", "cross-validates, which keeps no model", "Use hmmdt.run instead")
    run_training(
        data, out, dev=dev, test=test, encoder=encoder, lexicon=lexicon, background=background,
        config=config, settings=settings, jobs=jobs, scheduler=scheduler, overwrite=overwrite,
        allow_pipes=allow_pipes, speaker_pattern=speaker_pattern,
    )  # fmt: skip
    return load(out)


def demo(
    out: Where = "exp/demo",
    *,
    stop_stage: int | str = Stage.REPORT.value,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> Results | None:
    """ML, MCE and LM-MCE on the synthetic digits that come with hmmdt."""
    return run(
        BUNDLED / "demo.toml", out, train=DEMO / "train", test=DEMO / "test",
        stop_stage=stop_stage, settings=settings, jobs=jobs, scheduler=scheduler,
        overwrite=overwrite, allow_pipes=allow_pipes,
    )  # fmt: skip


def validate(
    data: Data,
    *,
    dev: Where | None = None,
    test: Where | None = None,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> dict[str, dict[str, float]]:
    """Read every list and recording, and raise with all the problems. Returns each set's size."""
    config = _config(
        None, settings, train=data, dev=dev, test=test, speaker_pattern=speaker_pattern
    )
    with (
        TemporaryDirectory() as scratch,
        _working_in(scratch, "validate", config, overwrite, jobs, scheduler, allow_pipes) as space,
    ):
        # Any background is read too, since `train` would read it.
        system = single_stage.ml_system(config)
        system = structs.replace(system, ml=structs.replace(system.ml, background_mixtures=1))
        inputs = Inputs(config.data, [system], space)
        corpora, front_end = inputs.corpora, inputs.front_end
        return {
            part: corpora.size(part, front_end)
            for part, own in corpora.parts.items()
            if own.utterances
        }


def make_features(
    data: Where,
    out: Where,
    *,
    config: Where | None = None,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> dict[str, float]:
    """Make `out` a DATA with cached features, which later stages find there. Returns its size."""
    loaded = _config(config, settings, train=data, speaker_pattern=speaker_pattern)
    with _working_in(out, "features", loaded, overwrite, jobs, scheduler, allow_pipes) as space:
        return single_stage.features_stage(loaded, space)


def train_ml(
    data: Data,
    out: Where,
    *,
    dev: Where | None = None,
    config: Where | None = None,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> dict[str, Any]:
    """Write out/model.npz, trained by Baum-Welch.

    Returns
    -------
    Its path as "model"; its errors as "dev", or None if there is too little dev to tell; and as
    "test", if the settings name a test set.
    """
    loaded = _config(config, settings, train=data, dev=dev, speaker_pattern=speaker_pattern)
    with _working_in(out, "train-ml", loaded, overwrite, jobs, scheduler, allow_pipes) as space:
        return single_stage.ml_stage(loaded, space)


def _default_criterion(config: Config) -> str:
    """LM-MCE, unless the config has others and not it."""
    named = [s.discriminative.criterion for s in config.systems.values() if s.discriminative.is_on]
    return named[-1] if named and catalogue.DEFAULT not in named else catalogue.DEFAULT


def train_mce(
    model: Where,
    data: Data,
    out: Where,
    *,
    dev: Where | None = None,
    criterion: str | Criterion | None = None,
    config: Where | None = None,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> dict[str, Any]:
    """Like `train_ml`, but on from a model, by a discriminative criterion: lm-mce by default.

    `criterion` is a name, or a function as docs/method.md describes.
    Without `dev`, it holds out recordings of `data` that the model was not trained on.
    """
    overrides, start = dict(settings or {}), load_model(model)
    single_stage.refuse_changes_to(start, overrides)
    key = "discriminative.criterion"
    function, name = (criterion, catalogue.FUNCTION) if callable(criterion) else (None, criterion)
    overrides[key] = name or overrides.get(key) or _default_criterion(_config(config, settings))
    loaded = _config(config, overrides, train=data, dev=dev, speaker_pattern=speaker_pattern)
    system = loaded.systems.get(overrides[key]) or list(loaded.systems.values())[-1]
    with _working_in(out, "train-mce", loaded, overwrite, jobs, scheduler, allow_pipes) as space:
        return single_stage.discriminative_stage(loaded, system, start, space, function)


def report(experiment: Where, *, overwrite: bool = False) -> Path:
    """Draw report.html again from a finished experiment's files."""
    from hmmdt.experiment.report.page import write_report

    if not (Path(experiment) / "details.json").exists():
        remedy = "Give a folder from `hmmdt run` or `train`"
        raise refuse(experiment, "holds no finished experiment", remedy)
    with locked(Path(experiment), EXPERIMENT, overwrite) as outputs:
        return write_report(outputs)
