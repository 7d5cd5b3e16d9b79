"""Export of a corpus's features, state alignments and posteriors, to train a neural network on."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

import numpy as np

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.hmms import AcousticModel
from hmmdt.acoustic.model import Model
from hmmdt.acoustic.model_file import load_model
from hmmdt.corpus import kaldi
from hmmdt.corpus.reading import read_corpus
from hmmdt.corpus.records import Corpus, Utterance
from hmmdt.corpus.words import numberer
from hmmdt.decoding.adaptation import estimate_transforms
from hmmdt.decoding.output import file_name
from hmmdt.features.corpora import Corpora
from hmmdt.features.dataset import Dataset
from hmmdt.search.forward_backward import as_matrix, posteriors
from hmmdt.search.graph import transcript_graphs
from hmmdt.search.scoring import score_graph_states
from hmmdt.search.viterbi import align, best_paths, can_align
from hmmdt.support import archive
from hmmdt.support.arrays import Array
from hmmdt.support.blas import one_blas_thread
from hmmdt.support.errors import InputError, Problem, refuse, suggest
from hmmdt.support.files import Where, replacing, write
from hmmdt.support.outputs import Outputs, locked, refuse_foreign
from hmmdt.support.pools import start_workers
from hmmdt.support.workers import Workers
from hmmdt.training.ml.baum_welch import SMALLEST_POSTERIOR

KINDS = ("feats", "ali", "post")


class Exported(NamedTuple):
    """The arrays that are exported for one utterance.

    Attributes
    ----------
    feats : (frames, dimensions)
        The feature vectors, as the model's Gaussians see them.
    ali : (frames,)
        The state of each frame, on the transcript's best path.
    post : list
        The (state, posterior) pairs of each frame, without the negligible ones.
    """

    id: str
    feats: Array
    ali: Array
    post: list[list[tuple[int, float]]]


def _export_chunk(hmms: AcousticModel, with_posteriors: bool, chunk: Dataset) -> list[Exported]:
    exported = []
    for part, batch in chunk.batches(hmms.state_count):
        graphs = transcript_graphs(part.transcripts, hmms)
        scores = score_graph_states(hmms, batch, graphs)
        states = best_paths(scores, graphs).states.astype(np.int32)
        pairs: list[list[tuple[int, float]]] = [[] for _ in states]
        if with_posteriors:
            matrix = as_matrix(posteriors(scores, graphs, SMALLEST_POSTERIOR), scores)
            times, likely_states = np.nonzero(matrix)
            values = matrix[times, likely_states]
            for t, state, posterior in zip(
                times.tolist(), likely_states.tolist(), values.tolist(), strict=True
            ):
                pairs[t].append((state, posterior))
        for key, start, end in zip(part.ids, batch.bounds, batch.bounds[1:], strict=False):
            exported.append(
                Exported(key, batch.vectors[start:end].copy(), states[start:end], pairs[start:end])
            )
    return exported


def _write_archives(outputs: Outputs, utterances: Iterator[Exported], kinds: Sequence[str]) -> None:
    import kaldi_native_io as kaldi_io

    writer_of = {
        "feats": kaldi_io.FloatMatrixWriter,
        "ali": kaldi_io.Int32VectorWriter,
        "post": kaldi_io.PosteriorWriter,
    }
    # Kaldi reads commas and pipes in a path as instructions, so it never sees the user's path.
    with TemporaryDirectory() as scratch:
        with ExitStack() as stack:
            writers = {
                kind: stack.enter_context(
                    writer_of[kind](f"ark,scp:{scratch}/{kind}.ark,{scratch}/{kind}.scp")
                )
                for kind in kinds
            }
            for utterance in utterances:
                for kind, writer in writers.items():
                    value = getattr(utterance, kind)
                    writer.write(utterance.id, value.tolist() if kind == "ali" else value)
        for kind in kinds:
            with (
                open(f"{scratch}/{kind}.ark", "rb") as scratch_archive,
                replacing(outputs.output(f"{kind}.ark")) as file,
            ):
                shutil.copyfileobj(scratch_archive, file)
            lines = (
                Path(scratch, f"{kind}.scp")
                .read_text("utf-8")
                .replace(scratch, str(outputs.path.absolute()))
            )
            write(outputs.output(f"{kind}.scp"), "".join(sorted(lines.splitlines(keepends=True))))


def _write_arrays(
    outputs: Outputs, utterances: Iterator[Exported], kinds: Sequence[str], state_count: int
) -> None:
    for utterance in utterances:
        arrays = utterance._asdict()
        if "post" in kinds:
            arrays["post"] = np.zeros((len(utterance.ali), state_count), np.float16)
            for row, pairs in zip(arrays["post"], utterance.post, strict=True):
                for state, posterior in pairs:
                    row[state] = posterior
        for kind in kinds:
            path = outputs.output(f"{kind}/{file_name(utterance.id)}.npy")
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, arrays[kind])


def _states_table(model: Model) -> str:
    """Return states.txt: each line has a state, a word that uses it, and its place in that word."""
    lexicon, lines = model.hmms.lexicon, []
    for entry, word in enumerate(lexicon.words.tolist()):
        name = model.words[word] if word >= 0 else "<sil>"
        row = lexicon.states_of(np.array([entry])).tolist()
        lines += [(state, name, place) for place, state in enumerate(row)]
    return "".join(f"{state} {name} {place}\n" for state, name, place in sorted(lines))


def _alignable_data(
    model: Model, corpus: Corpus, scratch: Path, workers: Workers
) -> tuple[Dataset, list[Utterance], list[Problem]]:
    """Return the dataset and the utterances that can be aligned, and the problems of the rest.

    The dataset is projected and adapted as the model expects. Raise InputError if it is empty.
    """
    corpora = Corpora({"data": corpus}, scratch, workers)
    number_words = numberer(model.words)
    utterances, problems = corpus.utterances, list(corpus.problems)
    if not utterances:
        raise InputError(*problems)
    data = corpora.dataset(utterances, model.front_end, model.words)
    faults = {
        n: utterances[n].blame(problem)
        for n, problem in corpora.store("data", model.front_end).contents.problems.items()
    }
    for n, utterance in enumerate(utterances):
        try:
            data.table["words"][n] = number_words(
                model.words_in(utterance.text), utterance.origin or utterance.id
            )
        except InputError as error:
            faults[n] = error.problems[0]
    for n in np.flatnonzero(~can_align(model.hmms, data)).tolist():
        cause, remedy = "is too short for its transcript", "Check that the two belong together"
        faults.setdefault(
            n, utterances[n].blame(Problem(utterances[n].recording.path, cause, remedy))
        )
    problems += [faults[n] for n in sorted(faults)]
    usable = [n for n in range(len(utterances)) if n not in faults]
    if not usable:
        raise InputError(*problems)
    data = data[np.array(usable)].projected(model.projection)
    if model.adaptation_target:
        guide = partial(align, model.hmms)
        data = data.adapted(estimate_transforms(model.adaptation_target, data, guide, workers))
    return data, [utterances[n] for n in usable], problems


def export(
    model: Where,
    data: Where,
    out: Where,
    *,
    form: Literal["ark", "npy"] = "ark",
    only: Sequence[str] = KINDS,
    speaker_pattern: str | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
    allow_pipes: bool = False,
) -> dict[str, float]:
    """Write each utterance's feature vectors, state alignment and state posteriors to `out`.

    Utterances that cannot be aligned raise one InputError, after all the rest are written.

    Parameters
    ----------
    form
        "ark" writes Kaldi's .ark and .scp files for feats, ali and post. "npy" writes folders of
        .npy files with those names.
    only
        Which of "feats", "ali" and "post" to write.

    Returns
    -------
    The numbers of utterances, dimensions and states, and the hop in seconds.
    """
    for choice, choices in ((form, ("ark", "npy")), *((kind, KINDS) for kind in only)):
        if choice not in choices:
            raise refuse("export", f"has no '{choice}'", suggest(choice, choices))
    if Path(out).resolve() == Path(data).resolve():
        raise refuse(out, "is also an input", "Choose another folder for the output")
    loaded, kinds = load_model(model), [kind for kind in KINDS if kind in only]
    corpus = read_corpus(
        Path(data),
        allow_pipes=allow_pipes,
        source=loaded.front_end.reads,
        speaker_pattern=speaker_pattern,
    )
    if not overwrite:
        refuse_foreign(Path(out))
    places = vocabulary.words_of(loaded, corpus.utterances)
    known = {word: places[word] for word in vocabulary.can_say(loaded, places, may_guess=True)}
    stored, loaded = loaded, vocabulary.with_words(loaded, known)
    vocabulary.log_guesses(stored, loaded)
    with (
        locked(Path(out), "export", overwrite) as outputs,
        start_workers(jobs) as workers,
        one_blas_thread(),
        TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
    ):
        dataset, written, problems = _alignable_data(loaded, corpus, Path(scratch), workers)
        outputs.begin(archive.digest(loaded, dataset.identity(), form, kinds))
        work = partial(_export_chunk, loaded.hmms, "post" in kinds)
        utterances = chain.from_iterable(workers.map(work, dataset.chunks(), "Exporting"))
        if form == "ark":
            _write_archives(outputs, utterances, kinds)
        else:
            _write_arrays(outputs, utterances, kinds, loaded.hmms.state_count)
        in_model_words = [u._replace(words=loaded.words_in(u.text), written="") for u in written]
        lists = kaldi.directory_files(in_model_words)
        if form == "npy" and "feats" in kinds:
            write(
                outputs.output("feats.scp"),
                "".join(f"{u.id} feats/{file_name(u.id)}.npy\n" for u in written),
            )
        for name in ("text", "utt2spk"):
            write(outputs.output(name), lists[name])
        write(outputs.output("spk2utt"), kaldi.utterances_by_speaker(written))
        write(outputs.output("states.txt"), _states_table(loaded))
        outputs.finish()
    if problems:
        raise InputError(*problems)
    sizes = {"dimensions": loaded.projection.dims, "states": loaded.hmms.state_count}
    return {"utterances": len(written), **sizes, "hop": loaded.front_end.hop}
