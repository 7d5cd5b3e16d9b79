"""What the report shows of the best system, beyond its error rates."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hmmdt import pruning
from hmmdt.corpus.records import Utterance
from hmmdt.decoder import Request, decode
from hmmdt.experiment.systems import Trainer
from hmmdt.model import Model
from hmmdt.scoring import Transcripts, pair_up, score
from hmmdt.training.baum_welch import fits
from hmmdt.training.rivals import Contest, find_rivals, measure

WORST, SUSPECTS = 6, 200
SUSPECT_D = 1.5


def _grouped(
    utterances: Sequence[Utterance], heard: Transcripts, key: Callable[[Utterance], Any]
) -> list[Any]:
    groups: dict[Any, dict[str, Sequence[str]]] = defaultdict(dict)
    for utterance in utterances:
        groups[key(utterance)][utterance.id] = utterance.words or ()
    return [{"name": name} | score(groups[name], heard).as_dict() for name in sorted(groups)]


def _suspects(trainer: Trainer, model: Model) -> list[dict[str, Any]]:
    """Training utterances that a rival string fits far better than the transcript does.

    The coarse model judges, as it has too few Gaussians to have learnt a mistake by heart.
    """
    hmms = model.hmms.coarse
    data = trainer.material.dataset(trainer.train, model.features, model.words, speakers=False)
    data = data.viewed(model.view)[np.array([-1 not in words for words in data.transcripts])]
    data, said = data[fits(hmms, data)], {u.id: u.words or () for u in trainer.train}
    contest = Contest(model.flat_grammar, model.flat_penalty, pruning.EXACT, rivals=1)
    found = [
        {
            "id": key,
            "said": " ".join(said[key]),
            "heard": " ".join(model.words[w] for w in winner),
            "d": d,
        }
        for rivals in trainer.workers.map(
            find_rivals, (hmms, contest), data.chunks(), "Checking transcripts"
        )
        for key, winner, d in zip(
            rivals.data.ids, rivals.winners, measure(hmms, rivals)[:, 0].tolist(), strict=True
        )
        if d > SUSPECT_D
    ]
    return sorted(found, key=lambda suspect: -suspect["d"])[:SUSPECTS]


def _worst(trainer: Trainer, model: Model, candidates: Sequence[Utterance]) -> list[dict[str, Any]]:
    """Decoded again for their times, with their speakers' other utterances as before."""
    request = Request(model, model.graph(), trainer.settings.decoding.exact)
    results = decode(request, trainer.prepared(model, candidates), trainer.workers)
    rows: list[dict[str, Any]] = [
        {
            "id": u.id,
            "recording": u.recording,
            "said": " ".join(u.words or ()),
            "words": result.words,
        }
        | {"errors": score({u.id: u.words or ()}, {u.id: result.text.split()}).errors}
        for u, result in zip(candidates, results, strict=True)
    ]
    return sorted((row for row in rows if row["errors"]), key=lambda row: -row["errors"])[:WORST]


def gather_details(
    trainer: Trainer, held_out: Sequence[Utterance], scored: Sequence[Utterance], heard: Transcripts
) -> dict[str, Any]:
    """`scored` covers every fold; `trainer` and `held_out` are the last fold's."""
    start = trainer.ml()
    model = trainer.final(trainer.discriminative(start)).model
    wrong = Counter(
        {u.id: score({u.id: u.words or ()}, heard).errors for u in held_out if u.id in heard}
    )
    worst = {key for key, errors in wrong.most_common(WORST) if errors}
    speakers = {u.speaker for u in held_out if u.id in worst and u.speaker}
    candidates = [u for u in held_out if u.id in worst or u.speaker in speakers]
    confusions = Counter(pair for u in scored for pair in pair_up(u.words or (), heard[u.id]))
    return {
        "confusions": [[*pair, count] for pair, count in sorted(confusions.items())],
        "speakers": _grouped(scored, heard, lambda u: u.speaker or "unknown"),
        "lengths": _grouped(scored, heard, lambda u: len(u.words or ())),
        "worst": _worst(trainer, model, candidates) if candidates else [],
        "suspects": _suspects(trainer, start.model),
        "dropped": start.details["dropped"],
    }
