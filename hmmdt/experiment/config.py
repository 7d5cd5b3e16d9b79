"""Resolution of a config file and --set options into the settings of each system.

Settings that no system would read are noted, so that a command can refuse them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from hmmdt.experiment.config_file import (
    BUNDLED,
    Layer,
    layer_of,
    merged,
    nested,
    parse_toml,
    read_layer,
    system_part,
)
from hmmdt.experiment.schema import Source, Whole, assignments, checked
from hmmdt.settings import Data, Features, Report, Settings
from hmmdt.support import limits
from hmmdt.support.errors import InputError, Problem, refuse, suggest
from hmmdt.support.source import VERSION
from hmmdt.training.discriminative import catalogue

COMMAND_LINE = Source("--set")


@dataclass(frozen=True)
class Config:
    """An experiment's data, its report options, and the settings of each system by name.

    Attributes
    ----------
    unused
        The problem to report for each key that the user wrote and no system reads.
    """

    data: Data
    report: Report
    systems: dict[str, Settings]
    unused: dict[str, Problem] = field(default_factory=dict, compare=False)

    def as_toml(self) -> str:
        """Return the config as TOML with every key, so that new defaults cannot change it."""
        parts = {"data": self.data, "report": self.report, "systems": self.systems}
        return tomli_w.dumps({"version": VERSION} | msgspec.to_builtins(parts))

    def refuse_unused(self, but_for_section: str = "") -> None:
        """Raise InputError if any setting outside `but_for_section` would be ignored."""
        problems = [p for key, p in self.unused.items() if key.partition(".")[0] != but_for_section]
        if problems:
            raise InputError(*problems)


def parse_assignments(written: Sequence[str]) -> dict[str, Any]:
    """Parse the key=value strings of --set into a dict. A value that is not TOML is a string."""
    parsed = {}
    for key, equals, value in (assignment.partition("=") for assignment in written):
        if not equals:
            raise refuse(f"--set {key}", "has no value", "Write --set section.key=value")
        try:
            parsed[key.strip()] = parse_toml(f"value = {value}", "")["value"]
        except InputError:
            parsed[key.strip()] = value.strip()
    return parsed


def _check_system(name: str, settings: Settings) -> None:
    """Raise InputError for the mistakes that the type and range of one field cannot catch."""
    criterion, rate = settings.discriminative.criterion, settings.features.rate
    if criterion not in (*catalogue.NAMES, catalogue.FUNCTION) and not catalogue.names_a_file(
        criterion
    ):
        cause = f"'discriminative.criterion': there is no '{criterion}'"
        raise refuse(f"system {name}", cause, suggest(criterion, catalogue.NAMES))
    has_background, has_scenes = settings.ml.background_mixtures > 0, settings.has_scenes
    if "f" in settings.discriminative.update and settings.ml.adapt and not has_scenes:
        cause = "'discriminative.update' trains the feature transform, which adaptation would undo"
        raise refuse(f"system {name}", cause, "Set ml.adapt = false, or train on scenes")
    if has_background and not has_scenes:
        cause = "'scenes.hours' is 0, but the background is learnt from scenes"
        raise refuse(f"system {name}", cause, "Set ml.background_mixtures = 0 too")
    if settings.decoding.grammar == "open" and not has_scenes:
        cause = "'decoding.grammar' is open, which is learnt from scenes"
        raise refuse(f"system {name}", cause, "Set scenes.hours above 0")
    if criterion in catalogue.KINDS:
        catalogue.make_criterion(settings.discriminative)  # refuses a parameter that it lacks
    states = settings.ml.states
    if settings.ml.lexicon and not (states == "auto" or states in range(2, 6)):
        raise refuse(
            f"system {name}", "'ml.states' counts a phone's, with a lexicon", "Give 2 to 5, or auto"
        )
    if 0 < rate < limits.LOWEST_RATE:
        cause = f"'features.rate' is {rate} Hz"
        raise refuse(f"system {name}", cause, f"The nearest valid value is {limits.LOWEST_RATE}")


def _resolve(layers: Sequence[Layer]) -> dict[str, Settings]:
    """Return each system's settings by name, with later layers overriding earlier ones.

    The first layer lists the systems ("ml" if it has none), and later layers may add more.
    """
    names = [*(layers[0].systems or ["ml"]), *(name for layer in layers for name in layer.systems)]
    systems = {}
    for name in dict.fromkeys(names):
        tables = [
            table for layer in layers for table in (layer.shared, layer.systems.get(name, {}))
        ]
        systems[name] = checked(system_part(merged(*tables)), Settings, COMMAND_LINE)
        _check_system(name, systems[name])
    return systems


def _unread_keys(settings: Settings) -> dict[str, str]:
    """Return the keys that would change nothing in this system, each with the reason."""
    unused = catalogue.unused_settings(settings.discriminative)
    unread = {f"discriminative.{name}": reason for name, reason in unused.items()}
    if settings.features.encoder:
        others = [name for name in Features.__struct_fields__ if name != "encoder"]
        unread |= {f"features.{name}": "the encoder has its own" for name in others}
    if settings.ml.lexicon:
        unread["ml.frames_per_state"] = "every phone has the same states"
    else:
        unread["ml.context"] = "there is no ml.lexicon"
    if not settings.ml.lda:
        unread["ml.splice"] = "ml.lda is 0"
    if isinstance(settings.ml.states, int):
        unread["ml.frames_per_state"] = "ml.states gives the number"
    if settings.decoding.grammar not in ("auto", "loop"):
        unread["decoding.bigram"] = "the grammar is not a loop"
    return unread


def _unused_settings(layer: Layer, *resolved: dict[str, Settings]) -> Iterator[tuple[str, Problem]]:
    """Yield the key and problem of each non-default setting in `layer` that no system reads.

    Each of `resolved` is a result of `_resolve`. A setting is used if a system of any reads it.
    """
    for name, table in layer.written.items():
        systems = [s for each in resolved for label, s in each.items() if name in (None, label)]
        for key, value in assignments(system_part(table)).items():
            reasons = [_unread_keys(settings).get(key) for settings in systems]
            if all(reasons) and value != attrgetter(key)(Settings()):
                place = f" in system {name}" if name else ""
                cause = f"'{key}' would change nothing{place}, as {reasons[0]}"
                yield key, Problem(layer.source.locate(key), cause, "Remove it, or change that")


def load_config(path: Path | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Return the Config from a TOML file, or from the defaults if `path` is None.

    `overrides` has dotted keys. They apply to every system or, under systems.NAME, to one.
    """
    if (
        path
        and not path.exists()
        and path.parent.name in ("", "conf")
        and (BUNDLED / path.name).is_file()
    ):
        path = BUNDLED / path.name
    from_file = read_layer(path) if path else Layer(Source(""))
    table = merged(*(nested(key, value) for key, value in (overrides or {}).items()))
    given = layer_of(msgspec.to_builtins(table, enc_hook=str), COMMAND_LINE, Path())
    whole = checked(merged(from_file.shared, given.shared), Whole, COMMAND_LINE)
    systems = _resolve([from_file, given])
    if whole.data.folds == 1:
        raise refuse("data.folds", "is 1", "Use 2 or more, or 0 for no cross-validation")
    if whole.data.folds and whole.data.from_model:
        raise refuse("data.folds", "cannot be used with data.from", "Give a dev or a test set")
    has_background = any(system.ml.background_mixtures for system in systems.values())
    if whole.data.background and not (has_background or whole.data.from_model):
        raise refuse(
            "data.background",
            "is given, but no system has a background model",
            "Set ml.background_mixtures",
        )
    tabled = [name for names in whole.report.tables.values() for name in names]
    for name in (*whole.report.published, *tabled, *filter(None, [whole.report.baseline])):
        if name not in systems:
            raise refuse(
                path or "--set", f"[report] names no system '{name}'", suggest(name, systems)
            )
    # A setting in the file counts as used even if an override then switches it off.
    unused = [
        *_unused_settings(from_file, _resolve([from_file]), systems),
        *_unused_settings(given, systems),
    ]
    return Config(whole.data, whole.report, systems, dict(unused))
