"""The pretrained front end, with random weights and, where they can be had, with Whisper's."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import RATE, SMALL, as_options, cli, samples_of
from ml_dtypes import bfloat16
from safetensors.numpy import load_file, save_file
from scipy.special import softmax
from scipy.stats import norm

import hmmdt
from hmmdt import InputError
from hmmdt.corpus.samples import Sound
from hmmdt.features import whisper
from hmmdt.features.layers import FloatLayer, IntegerLayer
from hmmdt.features.pretrained import REVISIONS, load_encoder
from hmmdt.support import archive

WIDTH, HEADS = 112, 2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, rng, weights = tmp_path_factory.mktemp("encoder"), np.random.default_rng(0), {}
    for name, shape in whisper.weight_shapes(WIDTH, 80, 3, 1500).items():
        values = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]) if len(shape) > 1 else 100)
        weights[f"model.encoder.{name}"] = (values + name.endswith("norm.weight")).astype("f4")
    weights["model.encoder.embed_positions.weight"] /= 10
    save_file(weights, path / "model.safetensors")
    config = {
        "d_model": WIDTH,
        "num_mel_bins": 80,
        "encoder_attention_heads": HEADS,
        "encoder_layers": 3,
    }
    (path / "config.json").write_text(json.dumps(config))
    return path


def plain_network(weights, blocks, mel):
    w = {name: array.astype(float) for name, array in weights.items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def normalised(x):
        return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)

    def gelu(x):
        return x * norm.cdf(x)

    x = mel
    for name, stride in (("conv1", 1), ("conv2", 2)):
        padded = np.pad(x, [(1, 1), (0, 0)])
        rows = [
            np.einsum("oik,ki->o", w[f"{name}.weight"], padded[t : t + 3])
            for t in range(0, len(x), stride)
        ]
        x = gelu(np.array(rows) + w[f"{name}.bias"])
    x = x + w["embed_positions.weight"][: len(x)]
    for block in (f"layers.{n}." for n in range(blocks)):
        y = (
            normalised(x) * w[block + "self_attn_layer_norm.weight"]
            + w[block + "self_attn_layer_norm.bias"]
        )
        q, k, v = (np.split(linear(y, f"{block}self_attn.{n}_proj"), HEADS, axis=1) for n in "qkv")
        heads = [
            softmax(a @ b.T / np.sqrt(a.shape[1]), axis=1) @ c
            for a, b, c in zip(q, k, v, strict=True)
        ]
        x = x + linear(np.hstack(heads), block + "self_attn.out_proj")
        y = (
            normalised(x) * w[block + "final_layer_norm.weight"]
            + w[block + "final_layer_norm.bias"]
        )
        x = x + linear(gelu(linear(y, block + "fc1")), block + "fc2")
    return normalised(x)


@pytest.mark.parametrize(("layer", "tolerance"), [(FloatLayer, 1e-3), (IntegerLayer, 1e-2)])
def test_the_network_equals_its_formulas_for_each_input_of_a_batch(
    folder, layer, tolerance, monkeypatch
):
    monkeypatch.setattr("hmmdt.features.whisper.linear_layer", layer)
    encoder, rng = load_encoder(str(folder)), np.random.default_rng(0)
    mels = [rng.normal(size=(count, 80)).astype("f4") for count in (1, 33, 100)]
    for mel, found in zip(mels, encoder.network(mels), strict=True):
        assert found == pytest.approx(
            plain_network(encoder.weights, encoder.blocks, mel), abs=tolerance
        )


@pytest.mark.skipif(not os.environ.get("HMMDT_TEST_WHISPER"), reason="needs PyTorch and the hub")
def test_whispers_output_equals_that_of_transformers(utterances, monkeypatch):
    import torch
    from transformers import WhisperFeatureExtractor, WhisperModel

    speech = np.concatenate([samples_of(u) for u in utterances[:20]])
    samples = Sound(speech, RATE).resampled(16000).samples[: 10 * 16000]
    samples = (samples - samples.mean()) / np.abs(samples - samples.mean()).max() / 2
    name = "openai/whisper-tiny"
    extract = WhisperFeatureExtractor.from_pretrained(name)
    mel = extract(
        samples, sampling_rate=16000, padding="longest", return_tensors="pt"
    ).input_features
    theirs = WhisperModel.from_pretrained(name).encoder
    # It takes only as many frames as it has positions, so give it fewer of those.
    theirs.config.max_source_positions = 500
    theirs.embed_positions = torch.nn.Embedding.from_pretrained(theirs.embed_positions.weight[:500])
    with torch.no_grad():
        states = theirs(mel, output_hidden_states=True).hidden_states[3][0]
    (quickest,) = load_encoder("whisper-tiny").analyse([Sound(samples, 16000)])
    monkeypatch.setattr("hmmdt.features.whisper.linear_layer", FloatLayer)
    (ours,) = load_encoder("whisper-tiny").analyse([Sound(samples, 16000)])
    assert np.abs(quickest.values - ours.values).mean() < 2e-3
    assert ours.values == pytest.approx(
        torch.nn.functional.layer_norm(states, (384,)).numpy(), abs=2e-3
    )


def test_a_long_sound_gets_a_frame_for_every_hop(folder):
    samples = np.random.default_rng(0).normal(size=25 * 16000).astype("f4")
    (frames,) = load_encoder(str(folder)).analyse([Sound(samples, 16000)])
    assert frames.values.shape == (1250, WIDTH)
    assert frames.times == pytest.approx(0.02 * np.arange(1250), abs=1e-4)


def test_training_needs_only_the_option_and_the_model_stands_alone(folder, sets, clip, tmp_path):
    own = shutil.copytree(folder, tmp_path / "weights")
    settings = SMALL | {"scenes.hours": 0.1, "examples.final_pass": False}
    for jobs in (1, 2):
        options = "--encoder", own, "--dev", sets["dev"], "--jobs", jobs, *as_options(settings)
        cli("train", sets["train"], tmp_path / str(jobs), *options)
    assert (tmp_path / "1/model.npz").read_bytes() == (tmp_path / "2/model.npz").read_bytes()
    shutil.rmtree(own)
    recognizer, samples = hmmdt.load(tmp_path / "1"), samples_of(clip)
    assert recognizer.model.info()["front_end"]["encoder"] == "weights"
    heard = recognizer.recognize(samples, RATE).words  # random weights hear little, but the same
    assert heard
    assert (
        tuple(w for r in recognizer.stream(np.array_split(samples, 9), RATE) for w in r.words)
        == heard
    )

    plain, arrays = archive.read(tmp_path / "1/model.npz")
    # Format 3 stored its frames along some axes, and its projection took them from there.
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))[0].astype("f4")
    old = plain | {"format": 3, "calibration": {"correct": plain["calibration"]}}
    old["front_end"] = plain["front_end"] | {"axes": "axes"}
    turned = {
        name: arrays[name] @ axes.T
        for name in map(plain["projection"].get, ("matrix", "prior_mean"))
    }
    record = np.frombuffer(json.dumps(old).encode(), "u1")
    np.savez(tmp_path / "old.npz", **arrays | turned | {"axes": axes, "record": record})
    migrated = hmmdt.load_model(tmp_path / "old.npz")
    assert hmmdt.feature_vectors(migrated, samples, RATE) == pytest.approx(
        hmmdt.feature_vectors(recognizer.model, samples, RATE), abs=0.01
    )

    name = plain["front_end"]["weights"]["layers.0.fc1.bias"]
    for damaged in (arrays[name][1:], arrays[name] * np.float16("inf")):
        np.savez(tmp_path / "bad.npz", **arrays | {name: damaged})
        with pytest.raises(InputError, match="damaged"):
            hmmdt.load(tmp_path / "bad.npz")


def test_weights_that_cannot_be_had_are_an_error(folder, sets, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    command = "train", sets["train"], tmp_path / "out", "--encoder"
    assert "could not be downloaded" in cli(*command, "whisper-tiny", status=1, env=offline).stderr
    assert "The nearest is 'whisper-tiny'" in cli(*command, "whisper-tny", status=1).stderr
    own = shutil.copytree(folder, tmp_path / "weights")
    (own / "model.safetensors").rename(own / "pytorch_model.bin")
    assert "no model.safetensors" in cli(*command, own, status=1).stderr
    (own / "model.safetensors").write_bytes((own / "pytorch_model.bin").read_bytes()[:5000])
    assert "damaged" in cli(*command, own, status=1).stderr
    assert not (tmp_path / "out/model.npz").exists()


@pytest.mark.parametrize("prefix", ["model.encoder.", "encoder.", ""])
def test_shards_of_bfloat16_give_the_same_encoder_under_any_prefix(prefix, folder, tmp_path):
    weights = load_file(folder / "model.safetensors")
    weights = {
        key.replace("model.encoder.", prefix): w.astype(bfloat16) for key, w in weights.items()
    }
    weights["model.decoder.layers.0.fc1.bias"] = np.zeros(4 * WIDTH, bfloat16)
    shard_of = {key: f"model-{n % 2}.safetensors" for n, key in enumerate(weights)}
    for name in set(shard_of.values()):
        save_file({key: w for key, w in weights.items() if shard_of[key] == name}, tmp_path / name)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    shutil.copy(folder / "config.json", tmp_path)
    found = load_encoder(str(tmp_path)).weights
    for name, expected in load_encoder(str(folder)).weights.items():
        assert np.allclose(found[name], expected, rtol=2**-7, atol=1e-6)
    (tmp_path / "model-1.safetensors").unlink()
    with pytest.raises(InputError, match=r"model-1\.safetensors: is missing"):
        load_encoder(str(tmp_path))


def test_an_offline_cache_needs_only_the_config_and_the_weights(folder, tmp_path):
    revision = REVISIONS["whisper-tiny"]
    shutil.copytree(folder, tmp_path / "models--openai--whisper-tiny/snapshots" / revision)
    program = (
        "from hmmdt.features.pretrained import *; print(load_encoder('whisper-tiny').revision)"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=offline, text=True)
    assert printed.strip() == revision


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 5), (13, 1536, 200)])
def test_an_integer_layer_equals_a_float_one_whatever_the_batch(shape):
    rng, (rows, inputs, outputs) = np.random.default_rng(0), shape
    x, weight = (rng.normal(size=(n, inputs)).astype("f4") for n in (rows, outputs))
    x[0] = 1e4 * weight[0]  # the largest sum that there can be
    x[1:2], x[2:3, 0] = 0, 500
    bias = rng.normal(size=outputs).astype("f4")
    layer = IntegerLayer(weight, bias)
    lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(weight, axis=1))
    assert (np.abs(layer(x) - FloatLayer(weight, bias)(x)) <= 1e-4 * lengths).all()
    assert np.array_equal(layer(x)[-1:], layer(x[-1:]))
