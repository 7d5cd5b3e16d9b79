"""Taking each recording's speaker from its path, by the user's regular expression."""

import os
import re
from dataclasses import replace
from pathlib import Path

from hmmdt.corpus.records import Corpus, as_id
from hmmdt.support.errors import Problem, refuse

_PATTERN_EXAMPLE = r"For yes/0030_01.wav, the pattern '(\d+)_' gives the speaker 0030"


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise refuse(
            "--speaker-pattern", f"is no regular expression ({error})", _PATTERN_EXAMPLE
        ) from None
    if not compiled.groups:
        raise refuse("--speaker-pattern", "has no group in parentheses", _PATTERN_EXAMPLE)
    return compiled


def with_speakers(corpus: Corpus, pattern: str | None, root: Path | None = None) -> Corpus:
    """Return the corpus with each speaker set to the pattern's first group in the file's path.

    The pattern is tried on the path below `root`, and only then on the whole path, so that the
    folders above a corpus cannot pass for a speaker. By default `root` is the deepest folder that
    holds all the files. A file that does not match is left out, and reported as a problem.
    """
    if not (pattern and corpus.utterances):
        return corpus
    compiled = _compiled(pattern)
    paths = [Path(os.path.abspath(utterance.recording.path)) for utterance in corpus.utterances]
    top = os.path.abspath(root) if root else os.path.commonpath([path.parent for path in paths])
    named, unmatched = [], []
    for utterance, path in zip(corpus.utterances, paths, strict=True):
        below_top = path.relative_to(top).as_posix()
        match = compiled.search(below_top) or compiled.search(path.as_posix())
        if match and match[1]:
            named.append(utterance._replace(speaker=as_id(match[1])))
        else:
            unmatched.append(path)
    problems = list(corpus.problems)
    if unmatched:
        others = f", nor do {len(unmatched) - 1:,} other files" if len(unmatched) > 1 else ""
        cause = f"does not match the speaker pattern '{pattern}'{others}"
        problems.append(Problem(str(unmatched[0]), cause, _PATTERN_EXAMPLE))
    return replace(corpus, utterances=named, problems=problems)
