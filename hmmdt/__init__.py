"""Small-vocabulary speech recognisers: GMM-HMMs with MCE and large-margin MCE training."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that commands which need no kernels start at once.
_HOMES = {
    "api": "demo make_features report run train train_mce train_ml validate",
    "decoder": "Result Word",
    "errors": "InputError",
    "estimator": "HMMClassifier",
    "experiment.prepare": "prepare",
    "recognizer": "Recognizer load",
    "scoring": "Score score",
    "training.gradcheck": "check_gradient",
}
__all__ = [
    "HMMClassifier", "InputError", "Recognizer", "Result", "Score", "Word", "check_gradient",
    "demo", "load", "make_features", "prepare", "report", "run", "score", "train", "train_mce",
    "train_ml", "validate",
]  # fmt: skip

if TYPE_CHECKING:
    from hmmdt.api import demo, make_features, report, run, train, train_mce, train_ml, validate
    from hmmdt.decoder import Result, Word
    from hmmdt.errors import InputError
    from hmmdt.estimator import HMMClassifier
    from hmmdt.experiment.prepare import prepare
    from hmmdt.recognizer import Recognizer, load
    from hmmdt.scoring import Score, score
    from hmmdt.training.gradcheck import check_gradient


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"hmmdt.{home}"), name)
    raise AttributeError(f"module 'hmmdt' has no attribute '{name}'")
