"""What benchmark.py and evaluate.py share: options, timed commands, Kaldi, and tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

CONF = Path(__file__).parents[1] / "conf"
PARTS = ("train", "dev", "test")


class Run(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def timed(*arguments: object, **options: Any) -> Run:
    """A whole `hmmdt` command, start-up included."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        # GNU time, because a child of this process would inherit its peak memory.
        command = ["time", "-f", "%M", "hmmdt", *map(str, arguments)]
        began = time.perf_counter()
        failed = subprocess.call(command, stdout=output, stderr=messages, **options)
        seconds = time.perf_counter() - began
        output.seek(0), messages.seek(0)
        if failed:
            sys.exit(f"{' '.join(command)} failed:\n{messages.read()}")
        return Run(seconds, int(messages.read().split()[-1]) / 1024, output.read())


def assignments(settings: dict[str, object]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


class Kaldi(NamedTuple):
    """A script that trains a whole-word Kaldi system and prints JSON, and Kaldi's folder."""

    script: Path
    home: Path

    def __call__(self, data: Path, work: Path, *options: object) -> dict[str, Any]:
        command = [sys.executable, self.script, self.home, *(data / part for part in PARTS), work]
        return json.loads(subprocess.check_output([*map(str, [*command, *options])]))


class Setup(NamedTuple):
    data: Path
    work: Path
    kaldi: Kaldi | None
    states: Path | None

    def peer(self, corpus: str, data: Path, work: Path, *options: object) -> dict[str, Any]:
        if self.kaldi is None or (corpus == "an4" and self.states is None):
            sys.exit("This section needs --kaldi and --an4-states")
        own = {
            "an4": ["--states", self.states, "--mixtures", 4],
            "commands": ["--mixtures", 8, "--isolated"],
            "fsdd": ["--states", 8, "--mixtures", 4, "--isolated", "--nj", 1],
            "tidigits": ["--states", 12, "--mixtures", 32],
        }
        return self.kaldi(data, work, "--nj", cores(), *own[corpus], *options)


def run_sections(description: str | None, *sections: Callable[[Setup], None]) -> None:
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "data", type=Path, help="holds an4, commands, fsdd and tidigits, from `hmmdt prepare`"
    )
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--only", nargs="+", choices=by_name, default=by_name)
    parser.add_argument("--kaldi", nargs=2, type=Path, metavar=("SCRIPT", "HOME"))
    parser.add_argument("--an4-states", type=Path, help="Kaldi's 'word states' lines for AN4")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    setup = Setup(
        args.data.absolute(),
        args.work.absolute(),
        args.kaldi and Kaldi(*args.kaldi),
        args.an4_states,
    )
    for name in args.only:
        by_name[name](setup)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return str(value)

    lines = [header, ["---"] * len(header), *rows]
    print(
        f"\n{title}\n",
        *("| " + " | ".join(map(cell, line)) + " |" for line in lines),
        sep="\n",
        flush=True,
    )
