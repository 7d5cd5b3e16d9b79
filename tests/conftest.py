import os
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from hypothesis import HealthCheck, settings

import hmmdt
from hmmdt.acoustic.model_file import ENGLISH_FILE, read_model
from hmmdt.corpus import audio
from hmmdt.corpus.kaldi import write_directory
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Recording
from hmmdt.corpus.words import numberer
from hmmdt.grammar.user import WrittenGrammar, is_rule, rule_grammar
from hmmdt.support.source import DEMO

ROOT = Path(__file__).parents[1]
FIELD = ROOT / "tests/field"
SECOND = ROOT / "tests/second"
RATE = 8000
SMALL = {"ml.mixtures": 2, "discriminative.epochs": 3}
FEW_SCENES = SMALL | {"scenes.hours": 0.6}
QUICK = SMALL | {
    "scenes.hours": 0.1,
    "ml.background_mixtures": 16,
    "examples.final_pass": False,
}
DIGIT_LEXICON = """zero Z IH1 R OW0
zero(2) Z IY1 R OW0
oh OW1
one W AH1 N
two T UW1
three TH R IY1
four F AO1 R
five F AY1 V
six S IH1 K S
seven S EH1 V AH0 N
eight EY1 T
nine N AY1 N
to T UW1
fine F AY1 N
"""

_shared = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_shared)
settings.register_profile("fuzz", max_examples=20_000, **_shared)
settings.load_profile("quick")

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def cli(*arguments, status=0, **options):
    """Run the command as a user would. Whatever happens, there must be no traceback."""
    done = subprocess.run(["hmmdt", *map(str, arguments)], capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def as_options(assignments):
    return [f"--set={key}={str(value).lower()}" for key, value in assignments.items()]


def samples_of(utterance):
    return soundfile.read(utterance.recording.path, dtype="float32")[0]


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Some of the demo's speakers as WAV files: Kaldi directories train, dev and test."""
    root = tmp_path_factory.mktemp("corpus")
    train, test = (read_corpus(DEMO / part).checked() for part in ("train", "test"))
    names = sorted({u.speaker for u in train})
    parts = {
        "train": [u for u in train if u.speaker in names[::3]],
        "dev": [u for u in train if u.speaker in names[1::12]],
        "test": [u for u in test if u.speaker in sorted({u.speaker for u in test})[::5]],
    }
    for part, utterances in parts.items():
        for number, u in enumerate(utterances):
            soundfile.write(path := root / f"{u.id}.wav", *audio.read(u.recording, 60))
            utterances[number] = u._replace(recording=Recording(str(path)), placement=None)
        write_directory(root / part, utterances)
    return root


@pytest.fixture(scope="session")
def sets(corpus):
    return {part: corpus / part for part in ("train", "dev", "test")}


@pytest.fixture(scope="session")
def utterances(corpus):
    return read_corpus(corpus / "train").checked()


@pytest.fixture(scope="session")
def experiment(sets, tmp_path_factory):
    """The folder that `hmmdt train` makes."""
    out = tmp_path_factory.mktemp("experiment")
    hmmdt.train(sets["train"], out, dev=sets["dev"], test=sets["test"], settings=FEW_SCENES)
    return out


@pytest.fixture(scope="session")
def quick(sets, tmp_path_factory):
    """The same with QUICK, for tests that train it again and again."""
    out = tmp_path_factory.mktemp("quick")
    hmmdt.train(sets["train"], out, dev=sets["dev"], test=sets["test"], settings=QUICK)
    return out


@pytest.fixture(scope="session")
def recognizer(experiment):
    return hmmdt.load(experiment)


@pytest.fixture(scope="session")
def english():
    """The English model without its encoder's weights, which would need the network."""
    return read_model(ENGLISH_FILE, fetch_weights=False)


@pytest.fixture(scope="session")
def clip(utterances):
    """A training utterance of four words."""
    return next(u for u in utterances if len(u.words) == 4)


@pytest.fixture(scope="session")
def ml(sets, tmp_path_factory):
    """What `train_ml` returns for single Gaussians, which leave a criterion much to do."""
    out = tmp_path_factory.mktemp("ml")
    return hmmdt.train_ml(sets["train"], out, dev=sets["dev"], settings={"ml.mixtures": 1})


def make(folder, files):
    """Write these files, each given as text or bytes."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def table(folder, rows, rate=RATE):
    """A CSV file of (samples, words) rows."""
    folder.mkdir(exist_ok=True)
    lines = ["path,text,speaker\n"]
    for number, (samples, words) in enumerate(rows):
        soundfile.write(folder / f"{number}.wav", samples, rate)
        lines.append(f"{number}.wav,{' '.join(words) or '-'},s{number % 2}\n")
    (folder / "t.csv").write_text("".join(lines))
    return folder / "t.csv"


def read_grammar(spec, words):
    """Any grammar but ARPA, over these words."""
    if is_rule(spec):
        return rule_grammar(spec, len(words))
    written, number = WrittenGrammar(spec), numberer(words)
    return written.over([number([word], place)[0] for word, place in written.places.items()])
