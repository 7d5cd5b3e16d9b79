"""From TOML and --set to each system's settings."""

import pytest
from conftest import ROOT

from hmmdt import InputError
from hmmdt.experiment.config import load_config, parse_assignments


def load(tmp_path, text, *assignments):
    (tmp_path / "c.toml").write_text(text)
    return load_config(tmp_path / "c.toml", parse_assignments(assignments))


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_a_resolved_config_can_be_run_again(path, tmp_path):
    assert load(tmp_path, load_config(path).as_toml()) == load_config(path)


def test_later_layers_win(tmp_path):
    (tmp_path / "base.toml").write_text("ml.mixtures = 2\nml.iterations = 7\nseed = 5")
    text = 'base = "base.toml"\nml.mixtures = 3\n[systems.ml]\n[systems.mce]\nml.mixtures = 4'
    ml, mce = load(tmp_path, text, "seed=6", "systems.mce.seed=7").systems.values()
    assert (ml.ml.iterations, ml.ml.mixtures, ml.seed, ml.discriminative.criterion) == (
        7,
        3,
        6,
        "ml",
    )
    assert (mce.ml.iterations, mce.ml.mixtures, mce.seed, mce.discriminative.criterion) == (
        7,
        4,
        7,
        "mce",
    )


def test_a_sweep_makes_a_system_of_each_point(tmp_path):
    text = "[systems.lm-mce.sweep.discriminative]\nshifts = [[-3, 4], [-3, 7]]\ngamma = [1, 2]"
    systems = load(tmp_path, text).systems
    assert len(systems) == 4
    point = systems["lm-mce_shifts=-3..4_gamma=2"].discriminative
    assert (point.criterion, point.shifts, point.gamma) == ("lm-mce", (-3, 4), 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[ml]\nmixturs = 4",
            "c.toml:2: 'ml.mixturs' is not a setting. The nearest is 'ml.mixtures'",
        ),
        ("mixtures = 4", "The nearest is 'ml.mixtures'"),
        ("[ml]\nmixtures = 9999", "c.toml:2: 'ml.mixtures'.*nearest valid value is 512"),
        ("ml.variance_floor = nan", "ml.variance_floor"),
        ('discriminative.kernel = "gauss"', "The nearest is 'gaussian'"),
        ('discriminative.criterion = "lmmce"', "The nearest is 'lm-mce'"),
        ('[systems."../up"]', "cannot name"),
        ('base = "c.toml"', "circle"),
        ("[ml", "is not TOML"),
        ('base = "\\u0000"', "cannot be read"),
        (f'base = "{"x" * 300}"', "cannot be read"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "assignment", "key"),
    [
        ("[systems.mce]\n[systems.wide]\ndiscriminative.shifts = [-3, 15]", "seed=0", "shifts"),
        ("[discriminative]\nepochs = 3", "seed=0", "epochs"),
        ("[systems.a.discriminative]\ncriterion = 'a.py:f'\ngamma = 2", "seed=0", "gamma"),
        ("[systems.mce]\ndiscriminative.h = 2", "discriminative.gamma=2", "gamma"),
        ("[systems.hinge]", "discriminative.kernel=gaussian", "kernel"),
        ("", "ml.splice=3", "splice"),
    ],
)
def test_a_setting_that_nothing_reads_is_refused(text, assignment, key, tmp_path):
    with pytest.raises(InputError, match=f"{key}' would change nothing"):
        load(tmp_path, text, assignment).refuse_unused()


@pytest.mark.parametrize("path", sorted((ROOT / "conf").glob("*.toml")), ids=lambda path: path.name)
def test_an_override_may_switch_off_what_a_file_describes(path):
    assert load_config(path).unused == {}
    assert load_config(path, {"discriminative.criterion": "ml", "ml.lda": 0}).unused == {}


@pytest.mark.parametrize(
    ("old", "hours"),
    [
        ("speeds = [0.9, 1.1]\nnoise = true\ncopied_hours = 1000.0", 1.5),
        ("harsh = true\ncopied_hours = 0.5", 0.5),
        ("speeds = []\ntelephone = false\nharsh = false\ncopied_hours = 1000.0", "auto"),
    ],
)
def test_augmented_copies_become_scenes_with_a_note(old, hours, tmp_path, caplog):
    (tmp_path / "c.toml").write_text(f"[systems.a.examples]\n{old}\nshare = 0.5\n")
    system = load_config(tmp_path / "c.toml").systems["a"]
    assert (system.scenes.hours, system.examples.share) == (hours, 0.5)
    assert "c.toml:2: scenes have replaced" in caplog.text
