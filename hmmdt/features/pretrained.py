"""An encoder's weights, from the Hugging Face hub or a folder. Only safetensors are read."""

import json
import re
from pathlib import Path

import numpy as np

from hmmdt.features import whisper
from hmmdt.features.encoder import WINDOW_FRAMES, Encoder
from hmmdt.kernels.lanes import LANES
from hmmdt.support.arrays import Array
from hmmdt.support.errors import InputError, refuse, suggest
from hmmdt.support.files import read_text
from hmmdt.support.progress import log

# The commit that is downloaded for each name, so that it always means the same weights.
REVISIONS = {
    "whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
NAMES = tuple(REVISIONS)
PUBLISHER, LICENCE = "openai", "apache-2.0"  # as stated on those commits' model cards
WEIGHTS, SHARD_INDEX = "model.safetensors", "model.safetensors.index.json"
FILES = ("config.json", WEIGHTS)
DEPTH = 0.7  # the share of the blocks to run; later blocks encode words more than sounds


def _download(name: str) -> Path:
    """Return the encoder's folder in the hub's cache, downloading its files if they are missing."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, revision = f"{PUBLISHER}/{name}", REVISIONS[name]
    paths = [try_to_load_from_cache(repository, file, revision=revision) for file in FILES]
    if not all(isinstance(path, str) for path in paths):
        log.info(f"Downloading {repository} from the Hugging Face hub (first use only)")
        try:
            paths = [hf_hub_download(repository, file, revision=revision) for file in FILES]
        except Exception as error:  # the hub's client and its HTTP library raise unrelated types
            cause = f"could not be downloaded ({str(error).partition(chr(10))[0] or repr(error)})"
            remedy = "Check the network, or give a folder with config.json and model.safetensors"
            raise refuse(repository, cause, remedy) from None
    return Path(str(paths[-1])).parent


def _stated_licence(folder: Path) -> str:
    card = folder / "README.md"
    stated = re.search(r"(?m)^license: *(\S+)", read_text(card)) if card.exists() else None
    return stated[1] if stated else "not stated"


def _find_tensors(folder: Path) -> dict[str, tuple[Path, str]]:
    """Return the file and the key of each of the encoder's tensors, by its name in the encoder.

    The folder may hold the whole of Whisper or only its encoder, in one file or in shards.
    """
    from safetensors import safe_open

    if (folder / WEIGHTS).is_file():
        with safe_open(folder / WEIGHTS, "numpy") as file:
            file_of_key = dict.fromkeys(file.keys(), WEIGHTS)
    else:
        file_of_key = json.loads(read_text(folder / SHARD_INDEX))["weight_map"]
    return {
        key.rpartition("encoder.")[2]: (folder / Path(name).name, key)
        for key, name in file_of_key.items()
        if "decoder." not in key
    }


def _read_encoder(
    folder: Path, source: str, revision: str, licence: str, bank: Array | None
) -> Encoder:
    from safetensors import safe_open

    config = json.loads(read_text(folder / "config.json"))
    width, bands, heads = (
        config[key] for key in ("d_model", "num_mel_bins", "encoder_attention_heads")
    )
    if width % LANES or width % heads:
        raise ValueError(f"its width is no multiple of {LANES} and of its heads")
    blocks = max(round(DEPTH * config["encoder_layers"]), 1)
    tensors, weights = _find_tensors(folder), {}
    for name, shape in whisper.weight_shapes(width, bands, blocks, WINDOW_FRAMES).items():
        if name not in tensors:
            raise ValueError(f"it lacks the tensor {name}")
        path, key = tensors[name]
        if not path.is_file():
            raise refuse(path, f"is missing, though {SHARD_INDEX} lists it", "Fetch it again")
        with safe_open(path, "numpy") as file:
            if file.get_slice(key).get_dtype() == "BF16":
                import ml_dtypes  # noqa: F401  # it lets NumPy read those, but is slow to import
            tensor = file.get_tensor(key)[: shape[0]]  # drops the positions beyond one window
            weights[name] = tensor.astype(np.float32).astype(np.float16)
        if weights[name].shape != shape or not np.isfinite(weights[name]).all():
            raise ValueError(f"{name} has the wrong shape, or is not finite")
    if bank is None:
        from librosa.filters import mel

        bank = mel(sr=whisper.SAMPLE_RATE, n_fft=whisper.FFT_SIZE, n_mels=bands)
    return Encoder(source, revision, licence, blocks, heads, weights, bank)


def load_encoder(name: str, mel_bank: Array | None = None) -> Encoder:
    """Load the encoder that has one of NAMES, or from the folder `name`, or raise InputError.

    Giving its `mel_bank` saves the time of importing librosa to make one.
    """
    if name in NAMES:
        folder = _download(name)
        source, revision, licence = f"{PUBLISHER}/{name}", REVISIONS[name], LICENCE
    elif Path(name).is_dir():
        folder = Path(name)
        source, revision, licence = folder.name, "local", _stated_licence(folder)
    else:
        raise refuse(
            name, "is neither an encoder's name nor a folder", suggest(Path(name).name, NAMES)
        )
    if not ((folder / WEIGHTS).is_file() or (folder / SHARD_INDEX).is_file()):
        raise refuse(
            folder, "has no model.safetensors", "Save the model in that format, which runs no code"
        )
    try:
        return _read_encoder(folder, source, revision, licence, mel_bank)
    except InputError:
        raise
    except Exception as error:  # the JSON and safetensors readers raise many unrelated types
        cause = f"holds no Whisper encoder, or a damaged one ({type(error).__name__}: {error})"
        raise refuse(folder, cause, "Fetch its config.json and model.safetensors again") from None


def with_weights(encoder: Encoder) -> Encoder:
    """Return an encoder that was stored without its weights, with those of its pinned revision."""
    name = encoder.source.removeprefix(f"{PUBLISHER}/")
    if REVISIONS.get(name) != encoder.revision:
        cause = "lacks its encoder's weights, and they are none that hmmdt downloads"
        raise refuse("The model", cause, "Write it again with `hmmdt save`")
    return load_encoder(name, encoder.mel_bank)
