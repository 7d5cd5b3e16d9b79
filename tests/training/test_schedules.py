"""Settings and criteria that change from epoch to epoch."""

import numpy as np
import pytest

import hmmdt
from hmmdt.experiment.config import load_config
from hmmdt.training.discriminative.criteria import SmoothedError


@pytest.fixture
def means_after(ml, sets, tmp_path):
    def train(criterion="lm-mce", **settings):
        settings = {"epochs": 2, "rate": 0.02, "keep": "last"} | settings
        hmmdt.train_mce(
            ml["model"],
            sets["train"],
            tmp_path,
            dev=sets["dev"],
            criterion=criterion,
            settings={f"discriminative.{key}": value for key, value in settings.items()},
            overwrite=True,
        )
        return hmmdt.parameters(hmmdt.load_model(tmp_path)).means

    return train


def test_a_list_of_equal_values_is_that_value(means_after):
    listed = means_after(
        gamma=[0.7, 0.7], shifts=[[-1, 4]] * 2, jitter=[0.1] * 2, rate=[0.02, 0.01]
    )
    assert np.array_equal(listed, means_after(gamma=0.7, shifts=[-1, 4], jitter=0.1))


def test_a_criterion_that_reads_the_epoch_equals_the_same_schedule_in_a_config(means_after):
    def annealed(last):
        return lambda d, epoch: SmoothedError((-3, {1: 0, 2: last}[epoch]), 1 / epoch)(d)

    scheduled = means_after(gamma=[1, 2], shifts=[[-3, 0], [-3, 20]])
    assert np.array_equal(means_after(annealed(20)), scheduled)
    merged = means_after(gamma=[1, 2], shifts=[[-3, 0], [-3, 20]], eta=2)
    assert np.array_equal(means_after(annealed(20), eta=2), merged)
    # The first epoch is the same, but the cached result must not be used.
    assert not np.array_equal(means_after(annealed(5)), scheduled)


def test_a_parameter_may_have_a_value_for_each_epoch(means_after):
    def soft_margin(d, epoch):
        return np.maximum(d + 4 * epoch, 0).sum(axis=1), 1.0 * (d + 4 * epoch > 0)

    assert means_after("sme", parameters={"margin": [4, 8]}) == pytest.approx(
        means_after(soft_margin)
    )


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("gamma", [1, 2], "2 values for 4 epochs.*sweep"),
        ("gamma", [1, 2, 3, 0], "0.01"),
        ("shifts", [1, 2, 3], "a pair"),
        ("shifts", [], "a pair"),
        ("shifts", [[1, 2], 3, 4, 5], "a pair"),
        ("shifts", [[1, 2]] * 3 + [[2, 1]], "backwards"),
    ],
)
def test_a_wrong_schedule_is_refused(key, value, cause):
    with pytest.raises(hmmdt.InputError, match=cause):
        load_config(None, {"discriminative.criterion": "lm-mce", f"discriminative.{key}": value})
