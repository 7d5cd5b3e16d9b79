"""What training a system leaves: its model, and how the training went."""

from dataclasses import dataclass, field

from hmmdt.acoustic.model import Model
from hmmdt.support.arrays import Array
from hmmdt.training.discriminative.loop import Epoch

Hypotheses = dict[str, tuple[str, ...]]  # words by utterance id


@dataclass(frozen=True)
class MlRecord:
    """The log likelihood a frame before each pass, and the ids that could not be used."""

    likelihoods: tuple[float, ...] = ()
    dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Histogram:
    """Of the best rivals' d, as densities."""

    edges: list[float]
    density: list[float]


@dataclass(frozen=True)
class DiscriminativeRecord:
    """results.json holds these under the same names.

    Attributes
    ----------
    shifts, h, kernel, rivals, penalty
        As they were used.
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
    """A trained model.

    Attributes
    ----------
    transforms
        Of the training speakers.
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
