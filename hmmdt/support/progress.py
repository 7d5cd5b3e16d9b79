"""Progress: a bar on a terminal, a line now and then in a log."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

log = logging.getLogger("hmmdt")

SECONDS_BETWEEN_LINES = 10


def track(items: Iterable[Item], task: str, total: int) -> Iterator[Item]:
    """Pass the items on, and show how many of `total` have gone by."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from tqdm import tqdm

        class Bar(tqdm):
            monitor_interval = 0  # its thread would keep the workers from forking

        yield from Bar(items, task, total, leave=False, delay=0.3, unit="")
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > SECONDS_BETWEEN_LINES:
            log.info("%s: %d%%", task, 100 * done // total)
            last_line = time.monotonic()
