"""From a config file and --set options to the settings of each system. None may go unused."""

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
    """An experiment.

    Attributes
    ----------
    unused
        For each setting that the user wrote and no system reads, what to tell them.
    """

    data: Data
    report: Report
    systems: dict[str, Settings]
    unused: dict[str, Problem] = field(default_factory=dict, compare=False)

    def as_toml(self) -> str:
        """With every key, so that it gives the same systems whatever the defaults become."""
        parts = {"data": self.data, "report": self.report, "systems": self.systems}
        return tomli_w.dumps({"version": VERSION} | msgspec.to_builtins(parts))

    def refuse_unused(self, but_for_section: str = "") -> None:
        """Raise if any setting would be ignored."""
        problems = [p for key, p in self.unused.items() if key.partition(".")[0] != but_for_section]
        if problems:
            raise InputError(*problems)


def parse_assignments(written: Sequence[str]) -> dict[str, Any]:
    """From --set's key=value, where a value that is not TOML is a string."""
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
    """What single fields cannot check."""
    criterion, rate = settings.discriminative.criterion, settings.features.rate
    if criterion not in (*catalogue.NAMES, catalogue.FUNCTION) and not catalogue.names_a_file(
        criterion
    ):
        cause = f"'discriminative.criterion': there is no '{criterion}'"
        raise refuse(f"system {name}", cause, suggest(criterion, catalogue.NAMES))
    if "f" in settings.discriminative.update and settings.ml.adapt:
        cause = "'discriminative.update' trains the feature transform, which adaptation would undo"
        raise refuse(f"system {name}", cause, "Set ml.adapt = false")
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
    """Each system under these layers. The first gives the systems, and later ones may add some."""
    names = [*(layers[0].systems or ["ml"]), *(name for layer in layers for name in layer.systems)]
    systems = {}
    for name in dict.fromkeys(names):
        tables = [
            table for layer in layers for table in (layer.shared, layer.systems.get(name, {}))
        ]
        systems[name] = checked(system_part(merged(*tables)), Settings, COMMAND_LINE)
        _check_system(name, systems[name])
    return systems


def _unread(settings: Settings) -> dict[str, str]:
    """The keys that would change nothing in this system, each with the reason."""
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
    if not (settings.examples.speeds or settings.examples.telephone):
        unread["examples.noise"] = "there are no altered copies to add it to"
    if settings.decoding.grammar not in ("auto", "loop"):
        unread["decoding.bigram"] = "the grammar is not a loop"
    return unread


def _unused(layer: Layer, *resolved: dict[str, Settings]) -> Iterator[tuple[str, Problem]]:
    """What a layer says in vain, if no system reads it under any of these resolutions."""
    for name, table in layer.written.items():
        systems = [s for each in resolved for own, s in each.items() if name in (None, own)]
        for key, value in assignments(system_part(table)).items():
            reasons = [_unread(settings).get(key) for settings in systems]
            if all(reasons) and value != attrgetter(key)(Settings()):
                place = f" in system {name}" if name else ""
                cause = f"'{key}' would change nothing{place}, as {reasons[0]}"
                yield key, Problem(layer.source.locate(key), cause, "Remove it, or change that")


def load_config(path: Path | None, overrides: Mapping[str, Any] | None = None) -> Config:
    """`overrides` have dotted keys. They apply to every system or, under systems.NAME, to one."""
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
    if whole.data.background and not any(s.ml.background_mixtures for s in systems.values()):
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
    # An override may well switch off what the file describes.
    unused = [*_unused(from_file, _resolve([from_file]), systems), *_unused(given, systems)]
    return Config(whole.data, whole.report, systems, dict(unused))
