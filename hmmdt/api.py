"""The Python function behind each command that trains or prepares. Bad input raises InputError.

DATA is a Kaldi data directory, a folder of word folders, or a CSV table. Most of the functions take
these keyword arguments:

speaker_pattern : str
    A regular expression that is matched in each file's path. Its first group is the speaker.
settings : mapping
    Settings to override, by dotted key as with --set: ``{"ml.mixtures": 4}``.
jobs : int
    The number of threads; by default, one for each usable core. No result depends on it.
scheduler : str
    The address of a Dask cluster to work on.
overwrite : bool
    Allow replacing files in the output folder that come from other work, or that were changed.
allow_pipes : bool
    Allow running the shell commands in a wav.scp.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

from hmmdt.acoustic.model_file import load_model, model_path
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

Overrides = Mapping[str, Any] | None
Data = Where | Sequence[Where]  # one DATA, or several to pool


def _paths(data: Data) -> str | list[str]:
    return str(data) if isinstance(data, str | PathLike) else [str(path) for path in data]


def _config(path: Where | None, settings: Overrides, **data_keys: Data | None) -> Config:
    """Load a config, overridden by `settings` and then by the given keys of its [data] section."""
    data_overrides = {f"data.{key}": _paths(value) for key, value in data_keys.items() if value}
    overrides = {**(settings or {}), **data_overrides}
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
    """Yield a workspace in `out`. Refuse if `out` is also an input."""
    inputs = (*training_paths(config.data), config.data.dev, config.data.test)
    if config.data.from_model:
        start = model_path(config.data.from_model)
        inputs += (str(start.parent),) if start.name == "model.npz" else ()
    for data in filter(None, inputs):
        if Path(out).resolve() == Path(data).resolve():
            raise refuse(out, "is also an input", "Choose another folder for the output")
    with open_workspace(Path(out), command, overwrite, jobs, scheduler, allow_pipes) as space:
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
        The experiment's folder. The default is exp/NAME, where NAME.toml is the config.
    stage
        Do this stage and the later ones again. By default only what is missing is done.
    stop_stage
        The last stage to run.

    Returns
    -------
    The content of results.json, or None if the run stops before decoding.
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
    from_model: Where | None = None,
    config: Where | None = None,
    settings: Overrides = None,
    **options: Any,
) -> Results | None:
    """Do what `hmmdt train` does: call `run`, by default with the front end's bundled config."""
    overrides = dict(settings or {})
    if encoder:
        overrides["features.encoder"] = str(encoder)
    if lexicon:
        overrides["ml.lexicon"] = str(lexicon)
    if background:
        overrides["data.background"] = _paths(background)
    bundled = "encoder.toml" if overrides.get("features.encoder") else "best.toml"
    if from_model:
        overrides["data.from"] = str(from_model)
    if overrides.get("data.from"):
        bundled = "from.toml"
        single_stage.refuse_changes_by_adding(overrides)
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
    from_model: Where | None = None,
    config: Where | None = None,
    speaker_pattern: str | None = None,
    settings: Overrides = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> Recognizer:
    """Train a recogniser on `data`, save it in the folder `out`, and return it.

    Without `config`, this uses the most accurate recipe that comes with hmmdt.

    Parameters
    ----------
    data
        One DATA, or a list of them to pool.
    encoder
        A pretrained encoder to use in place of cepstra: "whisper-tiny", "whisper-base",
        "whisper-small" or a folder.
    lexicon
        A file of pronunciations. The model is then made of phones, and can recognise words that
        nobody recorded.
    background
        Files or folders of audio that holds none of the words.
    from_model
        A model to add the recordings to, such as "en". `lexicon` then adds pronunciations to it.
    """
    if _config(config, settings).data.folds:
        raise refuse("data.folds", "cross-validates, which keeps no model", "Use hmmdt.run instead")
    run_training(
        data, out, dev=dev, test=test, encoder=encoder, lexicon=lexicon, background=background,
        config=config, settings=settings, jobs=jobs, scheduler=scheduler, overwrite=overwrite,
        allow_pipes=allow_pipes, speaker_pattern=speaker_pattern, from_model=from_model,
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
    """Compare ML, MCE and LM-MCE on the bundled synthetic digits, and return the results."""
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
    """Check every list and recording, and return the size of each set.

    Raise one InputError that names all the problems, if there are any. A size counts the
    utterances, speakers, distinct words and seconds.
    """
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
            for part, corpus in corpora.parts.items()
            if corpus.utterances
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
    """Copy the lists of `data` to `out`, cache its features there, and return its size.

    `out` is then a DATA whose features later stages reuse. The size is as in `validate`.
    """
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
    """Train a maximum-likelihood model on `data` by Baum-Welch, and write it to out/model.npz.

    Returns
    -------
    A dict. "model" is the model's path. "dev" holds its errors on the dev set, or None if that set
    is too small to tell. "test" holds its test errors, if there is a test set.
    """
    loaded = _config(config, settings, train=data, dev=dev, speaker_pattern=speaker_pattern)
    with _working_in(out, "train-ml", loaded, overwrite, jobs, scheduler, allow_pipes) as space:
        return single_stage.ml_stage(loaded, space)


def _default_criterion(config: Config) -> str:
    """Return LM-MCE, or the config's last criterion if it names only other ones."""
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
    """Continue training `model` on `data` by a discriminative criterion, and write out/model.npz.

    `criterion` is a name (lm-mce by default), or a function as docs/method.md describes. Without
    `dev`, recordings of `data` that the model was not trained on are held out. The result is a dict
    like that of `train_ml`.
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
    """Draw report.html again from a finished experiment's files, and return its path."""
    from hmmdt.experiment.report.page import write_report

    if not (Path(experiment) / "details.json").exists():
        remedy = "Give a folder from `hmmdt run` or `train`"
        raise refuse(experiment, "holds no finished experiment", remedy)
    with locked(Path(experiment), EXPERIMENT, overwrite) as outputs:
        return write_report(outputs)
