"""Migrating the settings that stored configs still have, and that this version has not."""

from hmmdt.experiment.schema import Source, Table
from hmmdt.settings import USUAL_SCENE_HOURS
from hmmdt.support.progress import log

COPY_SETTINGS = ("speeds", "telephone", "noise", "harsh", "copied_hours")  # in [examples] of 0.2.0


def migrate(table: Table, source: Source) -> None:
    """Replace a system's settings for augmented copies with `scenes.hours`, in place."""
    examples = table.get("examples")
    if not isinstance(examples, dict):
        return
    old = {key: examples.pop(key) for key in COPY_SETTINGS if key in examples}
    if not old:
        return
    hours = old.get("copied_hours", USUAL_SCENE_HOURS)
    has_copies = any(old.get(key) for key in ("speeds", "telephone", "harsh"))
    if "speeds" in old and not has_copies:
        table.setdefault("scenes", {"hours": "auto"})
    elif (has_copies or "copied_hours" in old) and isinstance(hours, int | float):
        table.setdefault("scenes", {"hours": min(hours, USUAL_SCENE_HOURS)})
    keys = ", ".join(f"examples.{key}" for key in old)
    log.warning(
        f"{source.locate(next(iter(old)))}: scenes have replaced augmented copies, so these are "
        f"read as the nearest value of scenes.hours: {keys}"
    )
