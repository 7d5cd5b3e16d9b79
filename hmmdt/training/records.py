"""The results of training a system: its model, and records of how the training went."""

from dataclasses import dataclass, field

from hmmdt.acoustic.model import Model
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.loop import Epoch

Hypotheses = dict[str, tuple[str, ...]]  # words by utterance id


@dataclass(frozen=True)
class MlRecord:
    """The record of maximum-likelihood training.

    Attributes
    ----------
    likelihoods
        The log likelihood per frame before each pass.
    dropped
        The ids of the utterances that could not be used.
    new_features
        The passes, counted from 0, that are the first in a new projection or adaptation.
    """

    likelihoods: tuple[float, ...] = ()
    dropped: tuple[str, ...] = ()
    new_features: tuple[int, ...] = ()


@dataclass(frozen=True)
class Histogram:
    """A histogram of the d of each utterance's best rival, as bin edges and densities."""

    edges: list[float]
    density: list[float]


@dataclass(frozen=True)
class DiscriminativeRecord:
    """The record of discriminative training. results.json holds its fields under the same names.

    Attributes
    ----------
    epochs
        The loss and error rates of each epoch.
    shifts, h, kernel
        The first and last shift of the loss, and the width and shape of its window. If they change
        with the epoch, these are the last epoch's.
    rivals, penalty
        The number of rivals that counted for each utterance, and the word penalty of their search.
    d_before, d_after
        The histograms of d on training utterances, before and after training.
    rates
        The learning rate of each epoch that led to the model.
    no_gain
        Whether dev preferred the starting model, so that it was kept.
    has_kernel
        Whether the criterion is one that the kernel and its shifts describe.
    """

    epochs: tuple[Epoch, ...]
    shifts: tuple[int, int]
    h: float
    kernel: str
    rivals: int
    penalty: float
    d_before: Histogram
    d_after: Histogram
    rates: tuple[float, ...]
    no_gain: bool = False
    has_kernel: bool = True


@dataclass(frozen=True, eq=False)
class System:
    """A trained model, with the records of its training.

    Attributes
    ----------
    dev_hypotheses
        The words that the model recognises in each dev utterance.
    transforms
        The adaptation transform of each training speaker, if training was speaker-adaptive.
    """

    model: Model
    dev_hypotheses: Hypotheses = field(default_factory=dict)
    transforms: Array | None = None
    ml: MlRecord = MlRecord()
    discriminative: DiscriminativeRecord | None = None

    @property
    def no_gain(self) -> bool:
        """Whether a criterion was tried, and the model that it started from was kept."""
        return self.discriminative is not None and self.discriminative.no_gain
