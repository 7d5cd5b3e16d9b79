"""publish.py EXP DATA FILE: write an experiment's model as the package holds it, in hmmdt/english.

It gains the credits of its sources, and loses the encoder's weights, which users download. Its
boundary model is trained again on the LibriSpeech recordings in DATA, the training set. Clean
speech of native speakers teaches more exact boundaries than the whole mixture does.
"""

import sys
from dataclasses import replace
from pathlib import Path

from msgspec import structs

import hmmdt
from hmmdt.corpus.reading import read_corpus
from hmmdt.support import archive
from hmmdt.support.pools import start_workers
from hmmdt.training.boundary_stage import train_boundary_model

CREDITS = {
    "Mini LibriSpeech (V. Panayotov and others, openslr.org/31)": "CC BY 4.0",
    "speechocean762 (J. Zhang and others, openslr.org/101)": "free for commercial and other use",
    "Common Voice, a delta segment in English (Mozilla, commonvoice.mozilla.org)": "CC0 1.0",
    "AN4 (Carnegie Mellon University, github.com/cmusphinx/an4)": "BSD 2-Clause",
    "ESC-10 (K. Piczak, github.com/karolpiczak/ESC-10)": "CC BY 3.0",
    "CMUdict (Carnegie Mellon University, github.com/cmusphinx/cmudict)": "BSD 2-Clause",
    "Whisper tiny (OpenAI, huggingface.co/openai/whisper-tiny)": "Apache 2.0",
}


def main(experiment: str, data: str, file: str) -> None:
    model = hmmdt.load_model(experiment)
    books = [u for u in read_corpus(Path(data)).checked() if u.id.startswith("librispeech")]
    books = [u._replace(words=model.words_in(u.text)) for u in books]
    with start_workers() as workers:
        model = replace(model, boundary_model=train_boundary_model(model, books, workers))

    front_end = structs.replace(model.front_end, weights={})
    # The guesses for the corpora's rare words would be listed as every user's own.
    dictionary = replace(model.phones.dictionary, added="", guessed=())
    phones = replace(model.phones, dictionary=dictionary)
    published = replace(model, front_end=front_end, phones=phones, credits=CREDITS)
    archive.save(Path(file), published, compress=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
