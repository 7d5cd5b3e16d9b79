"""Small-vocabulary speech recognisers: GMM-HMMs with MCE and large-margin MCE training.

Every public name can be imported from here. docs/architecture.md says how to read the code.

The public functions are in `api` (training), `recognizer` (recognition), `exporting` (data for a
neural network), `estimator` (scikit-learn) and `stepwise` (each step on one utterance). `cli` is
the command line, `settings` declares every config key, and `compiling` compiles the kernels.
"""

import lazy_loader

from hmmdt.support.source import VERSION

__version__ = VERSION

# Each name in __init__.pyi is imported on first use, so that light commands start at once.
_import_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _import_name(name)
    except ModuleNotFoundError as error:
        from hmmdt.support.errors import missing_package

        error.add_note(str(missing_package(f"hmmdt.{name}", error)))
        raise
