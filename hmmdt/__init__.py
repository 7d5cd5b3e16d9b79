"""Small-vocabulary speech recognisers: GMM-HMMs with MCE and large-margin MCE training.

docs/architecture.md says how to read the code. Everything public is named here.
"""

import lazy_loader

from hmmdt.support.source import VERSION

__version__ = VERSION

# Each name in __init__.pyi is imported on first use, so that light commands start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
