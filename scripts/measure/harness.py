"""What the measurements share: options, timed commands, Kaldi, and tables."""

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

HERE = Path(__file__).parent
CONF = HERE.parents[1] / "conf"
AN4_STATES = HERE / "an4.states"  # for each word, as many as hmmdt measures
PARTS = ("train", "dev", "test")


class Run(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str
    busy_seconds: float  # of all cores together


def timed(*arguments: object, **options: Any) -> Run:
    """A whole `hmmdt` command, start-up included."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        # GNU time, because a child of this process would inherit its peak memory.
        command = ["time", "-f", "%M %U %S", "hmmdt", *map(str, arguments)]
        began = time.perf_counter()
        failed = subprocess.call(command, stdout=output, stderr=messages, **options)
        seconds = time.perf_counter() - began
        output.seek(0), messages.seek(0)
        if failed:
            sys.exit(f"{' '.join(command)} failed:\n{messages.read()}")
        kilobytes, user, system = map(float, messages.read().split()[-3:])
        return Run(seconds, kilobytes / 1024, output.read(), user + system)


def assignments(settings: dict[str, object]) -> list[str]:
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


class Setup(NamedTuple):
    data: Path
    work: Path
    kaldi: Path | None
    peers_python: Path | None
    seeds: int
    corpora: list[str] | None
    commit: str

    def of(self, corpora: Sequence[str]) -> list[str]:
        """Those of a section's corpora that were asked for."""
        return [name for name in corpora if not self.corpora or name in self.corpora]

    def peer(self, corpus: str, data: Path, work: Path, *options: object) -> dict[str, Any]:
        """Train and test Kaldi."""
        if self.kaldi is None:
            sys.exit("This section needs --kaldi")
        own = {
            "an4": ["--states", AN4_STATES, "--mixtures", 4],
            "commands": ["--mixtures", 8, "--isolated"],
            "arabic": ["--mixtures", 8, "--isolated"],
            "fsdd": ["--states", 8, "--mixtures", 4, "--isolated", "--nj", 1],
        }.get(corpus, ["--states", 12, "--mixtures", 32])
        sets = [data / part for part in PARTS]
        script = sys.executable, HERE / "kaldi_baseline.py"
        return _json(*script, self.kaldi, *sets, work, "--nj", cores(), *own, *options)

    def ready_made(self, name: str, corpus: str, every: int) -> dict[str, Any]:
        """Test PocketSphinx or Whisper, on one core."""
        script = self.peers_python or sys.executable, HERE / "pretrained_baselines.py"
        data = self.data / corpus
        return _json(*script, name, data / "train", data / "test", "--every", every)


def _json(*command: object) -> dict[str, Any]:
    return json.loads(subprocess.check_output([*map(str, command)]))


def run_sections(description: str | None, *sections: Callable[[Setup], None]) -> None:
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "data", type=Path, help="holds a folder from `hmmdt prepare` for each corpus"
    )
    parser.add_argument("work", type=Path, help="a scratch folder; finished experiments are reused")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=by_name,
        default=by_name,
        metavar="SECTION",
        help=" ".join(by_name),
    )
    parser.add_argument("--corpora", nargs="+", metavar="NAME", help="leave the others out")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--commit", default="HEAD", help="what `guard` compares with")
    parser.add_argument("--kaldi", type=Path, metavar="FOLDER", help="that holds Kaldi's bin/")
    parser.add_argument(
        "--peers-python", type=Path, help="has torch, transformers and pocketsphinx"
    )
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    folders = args.data.absolute(), args.work.absolute()
    setup = Setup(*folders, args.kaldi, args.peers_python, args.seeds, args.corpora, args.commit)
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
