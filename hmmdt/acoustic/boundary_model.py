"""The boundary model: a small second model of the phones, which says exactly where each begins.

A model that recognises well sees a wide context, so it knows what was said but only roughly when.
This one has a single Gaussian for each half of each phone, on plain cepstra. It would recognise
badly, but its scores change at the moment when the sound does.
"""

from dataclasses import dataclass

from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.features.cepstra import Cepstra
from hmmdt.features.projection import Projection

STATES_PER_PHONE = 2


@dataclass(frozen=True, eq=False)
class BoundaryModel:
    """Monophone HMMs with a front end of their own.

    Attributes
    ----------
    front_end, projection
        They turn sound into cepstra, and append the derivatives.
    hmms
        The main model's phone p has the states from p * STATES_PER_PHONE on. Those of silence come
        last, and silence is the only entry of the lexicon.
    lag
        The seconds by which the main model usually puts a boundary later than this model does.
    """

    front_end: Cepstra
    projection: Projection
    hmms: AcousticModel
    lag: float = 0.0
