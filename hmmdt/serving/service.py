"""What every protocol of the server shares: its recognisers, its threads and its limits."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from hmmdt.acoustic import vocabulary
from hmmdt.acoustic.model import Model
from hmmdt.grammar.arpa import is_arpa
from hmmdt.grammar.user import GrammarSpec, TypedGrammar, is_rule, read_grammar_text
from hmmdt.recognizer import Recognizer
from hmmdt.support.errors import InputError, refuse
from hmmdt.support.files import Where
from hmmdt.support.pools import usable_cores

LARGEST_FILE, LARGEST_CHUNK, LARGEST_GRAMMAR = 25_000_000, 1_000_000, 64_000  # bytes
LONGEST_FILE = 600  # seconds of sound; a live stream may go on for ever
LONGEST_WAIT = 60  # seconds for which a client may send nothing
MOST_CLIENTS = 64
KEPT_GRAMMARS = 8  # clients' grammars that stay compiled

Outcome = TypeVar("Outcome")


class Busy(InputError):
    """The server has no room for another client."""


class Defaults(NamedTuple):
    """How requests are answered unless they ask otherwise. The fields are options of `decode`."""

    form: str = "json"
    nbest: int = 0
    rate: int | None = None
    partial: bool = True


def _editable_text(grammar: GrammarSpec | None) -> str:
    """Return a grammar as a client would send it, or nothing if no client could."""
    if not isinstance(grammar, str | Path):
        return ""
    if is_rule(grammar):
        return str(grammar)
    is_too_large = Path(grammar).stat().st_size > LARGEST_GRAMMAR
    return "" if is_too_large or is_arpa(Path(grammar)) else read_grammar_text(Path(grammar))


class Service:
    """A model with the options of `hmmdt.load`, at work for many clients.

    Raise InputError at once if the options are wrong, and not at the first request.
    """

    def __init__(
        self,
        model: Model,
        grammar: GrammarSpec | None = None,
        lexicon: Where | None = None,
        jobs: int | None = None,
        **options: Any,
    ) -> None:
        self._options = options
        self._threads = ThreadPoolExecutor(jobs or usable_cores())
        self._client_count = 0
        self._default_recognizer = Recognizer(model, grammar, lexicon=lexicon, **options)
        self._spotter = Recognizer(model, grammar, lexicon=lexicon, **options | {"reject": True})
        self.grammar_text = _editable_text(grammar)
        self._model = vocabulary.with_lexicon(model, lexicon)[0] if lexicon else model
        self._compiled = lru_cache(KEPT_GRAMMARS)(self._compile)

    @property
    def model(self) -> Model:
        """The model, with the words of the server's own grammar."""
        return self._default_recognizer.model

    @property
    def spotter(self) -> Recognizer:
        """The recogniser of wake words. It always rejects, since it hears mostly other sound."""
        return self._spotter

    def _compile(self, text: str) -> Recognizer:
        grammar = text if is_rule(text) else TypedGrammar(text)  # a client may not name a file
        return Recognizer(self._model, grammar, **self._options)

    async def recognizer(self, grammar: str = "") -> Recognizer:
        """Return the recogniser for the text of a client's grammar, or else the server's own."""
        if (size := len(grammar.encode(errors="replace"))) > LARGEST_GRAMMAR:
            cause = f"has {size:,} bytes; the limit is {LARGEST_GRAMMAR:,}"
            raise refuse("grammar", cause, "Give a larger one to the server as --grammar")
        if grammar.strip():
            return await self.run(self._compiled, grammar.rstrip())
        if not self.model.words:
            remedy = "Start the server with --grammar, or send one over HTTP or the WebSocket"
            raise refuse("grammar", "is needed, since the model has no words of its own", remedy)
        return self._default_recognizer

    async def run(self, function: Callable[..., Outcome], *arguments: Any) -> Outcome:
        """Call a function in one of the threads, so that other clients are served meanwhile."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    @contextmanager
    def client(self) -> Iterator[None]:
        """Count one more client during the block. Raise Busy if there are too many."""
        if self._client_count >= MOST_CLIENTS:
            cause = f"already has {MOST_CLIENTS} clients, which is its limit"
            raise Busy(*refuse("The server", cause, "Try again later").problems)
        self._client_count += 1
        try:
            yield
        finally:
            self._client_count -= 1


def check_chunk(size: int) -> None:
    """Raise InputError if a piece of live audio has too many bytes."""
    if size > LARGEST_CHUNK:
        cause = f"has {size:,} bytes; the limit is {LARGEST_CHUNK:,}"
        raise refuse("The message", cause, "Send the audio in smaller pieces")


def silent_client() -> InputError:
    """Return the error for a client that has sent nothing for too long."""
    return refuse("The client", f"sent nothing for {LONGEST_WAIT} s", "Connect again")
