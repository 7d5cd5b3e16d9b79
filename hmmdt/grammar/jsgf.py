"""JSGF grammars: alternatives, weights, options, repeats and rule references."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from hmmdt.grammar.automata import EPSILON, Arc, Grammar, String, automaton
from hmmdt.support import limits
from hmmdt.support.errors import refuse, suggest
from hmmdt.support.files import read_bytes, read_text

SYNTAX = r"""
    start: _HEADER? ["grammar" WORD ";"] rule+
    rule: [PUBLIC] NAME "=" choice ";"
    choice: branch ("|" branch)*
    branch: [WEIGHT] item+
    ?item: WORD -> words | QUOTED -> words | NAME -> reference | "(" choice ")"
         | "[" choice "]" -> option | item "*" -> any_number | item "+" -> repeat
    _HEADER: /#JSGF[^;]*;/
    PUBLIC: "public"
    NAME: /<[^<>\s]+>/
    WEIGHT: /\/\s*(\d{1,9}\.?\d*|\.\d+)([eE][-+]?\d\d?)?[fFdD]?\s*\//
    QUOTED: /"(\\.|[^"\\\n])*"/
    WORD: /[^\s;=|*+<>()\[\]{}\/"]+/
    %ignore /\s+/ | /\/\/[^\n]*/ | /\/\*(.|\n)*?\*\// | /\{(\\(.|\n)|[^}\\])*\}/
"""
START, END = 0, 1  # the nodes at which every string starts and ends

# A function from a text and its place ("file:line") to the numbers of the text's words.
Numberer = Callable[[str, str], String]


@cache
def _parser() -> Lark:
    return Lark(SYNTAX, parser="lalr")


def _weight(branch: Any) -> float:
    """Return the weight written before a branch, as in /2.5/, or 1 if it has none."""
    written = branch.children[0]
    return 1.0 if written is None else float(written.strip("/").strip().rstrip("fFdD"))


class _Expansion(NamedTuple):
    """The nodes between which a rule is being expanded."""

    source: int
    target: int


class _Part(NamedTuple):
    """A subtree of the parse tree, whose paths are to be added between two nodes."""

    tree: Any
    source: int
    target: int


class _Builder:
    """A builder that uses Thompson's construction: each part adds paths between two nodes."""

    def __init__(self, rules: dict[str, Tree], grammar: str, file: str, number: Numberer) -> None:
        self.rules = rules
        self.qualifiers = (grammar, grammar.rpartition(".")[2])  # as in <a.pin.d> or <pin.d>
        self.file = file
        self.number = number
        self.new_nodes = count(END + 1)
        self.steps = 0
        self.arcs: list[Arc] = []
        self.epsilons: dict[int, list[Arc]] = defaultdict(list)  # by source
        self.open_rules: dict[str, _Expansion] = {}

    def count_steps(self, steps: int) -> None:
        """Count these steps of work, and raise InputError if the grammar has outgrown a limit."""
        self.steps += steps
        if len(self.arcs) > limits.GRAMMAR_ARCS:
            cause = f"has more than {limits.GRAMMAR_ARCS:,} words once expanded"
            raise refuse(self.file, cause, "Use a smaller grammar")
        if self.steps > limits.GRAMMAR_LINKS:
            cause = f"has more than {limits.GRAMMAR_LINKS:,} links between its parts once expanded"
            raise refuse(self.file, cause, "Use fewer rule references, options and repeats")

    def add_epsilon(self, source: int, target: int, log_weight: float = 0.0) -> None:
        """Add an epsilon arc."""
        self.epsilons[source].append(Arc(source, target, EPSILON, log_weight))

    def add(self, parts: Iterator[_Part]) -> None:
        """Add the paths of these parts and of all parts within them, to any depth of nesting."""
        stack = [parts]
        while stack:
            if part := next(stack[-1], None):
                self.count_steps(1)
                stack.append(self.expand(*part))
            else:
                stack.pop()

    def expand(self, tree: Any, source: int, target: int) -> Iterator[_Part]:
        """Add a part's own arcs, and yield each of the parts within it."""
        match tree.data, tree.children:
            case "choice", branches:
                heaviest = max(map(_weight, branches))
                for branch in filter(_weight, branches):  # a branch of weight 0 is never taken
                    node = source
                    if _weight(branch) < heaviest:
                        node = next(self.new_nodes)
                        self.add_epsilon(
                            source, node, math.log(_weight(branch)) - math.log(heaviest)
                        )
                    yield _Part(branch, node, target)
            case "branch", [_, *items]:
                node_pairs = self.chain(source, target, len(items))
                for item, (start, end) in zip(items, node_pairs, strict=True):
                    yield _Part(item, start, end)
            case "words", [token]:
                self.add_words(token, source, target)
            case "option", [choice]:
                self.add_epsilon(source, target)
                yield _Part(choice, source, target)
            case "repeat" | "any_number", [item]:
                start, end = next(self.new_nodes), next(self.new_nodes)
                self.add_epsilon(source, start)
                yield _Part(item, start, end)
                self.add_epsilon(end, start)
                self.add_epsilon(end, target)
                if tree.data == "any_number":
                    self.add_epsilon(source, target)
            case "reference", [token]:
                yield from self.refer(token, source, target)

    def chain(self, source: int, target: int, steps: int) -> list[tuple[int, int]]:
        """Return the (start, end) nodes of `steps` steps in a row from `source` to `target`."""
        return list(pairwise([source, *(next(self.new_nodes) for _ in range(steps - 1)), target]))

    def add_words(self, token: Token, source: int, target: int) -> None:
        """Add the arc of a word, or the arcs of the words between a pair of quotation marks."""
        words = self.number(token.strip('"'), f"{self.file}:{token.line}")
        if not words:
            self.add_epsilon(source, target)
            return
        for word, (start, end) in zip(words, self.chain(source, target, len(words)), strict=True):
            self.arcs.append(Arc(start, end, word))

    def refer(self, token: Token, source: int, target: int) -> Iterator[_Part]:
        """Yield the rule that `token` names, and hold it open while it is being expanded."""
        where = f"{self.file}:{token.line}"
        qualifier, _, simple = token[1:].rpartition(".")
        rule = f"<{simple}" if qualifier in self.qualifiers else str(token)
        if rule == "<VOID>":
            return
        if rule == "<NULL>":
            self.add_epsilon(source, target)
        elif rule not in self.rules:
            raise refuse(where, f"the rule {rule} is not defined", suggest(rule, self.rules))
        elif rule in self.open_rules:
            # Only right recursion fits a finite automaton: it becomes a loop to the rule's start.
            if self.open_rules[rule].target != target:
                raise refuse(where, f"{rule} refers to itself before its end", "Use + or * instead")
            self.add_epsilon(source, self.open_rules[rule].source)
        else:
            start = next(self.new_nodes)
            self.add_epsilon(source, start)
            self.open_rules[rule] = _Expansion(start, target)
            yield _Part(self.rules[rule], start, target)
            del self.open_rules[rule]

    def epsilon_closure(self, node: int) -> dict[int, float]:
        """Return `node` and all that its epsilon paths reach, each with its best log weight."""
        best, waiting = {node: 0.0}, [node]
        while waiting:
            for arc in self.epsilons[waiting.pop()]:
                log_weight = best[arc.source] + arc.log_weight
                if log_weight > best.get(arc.target, -math.inf):
                    best[arc.target] = log_weight
                    waiting.append(arc.target)
        self.count_steps(len(best))
        return best

    def finish(self) -> Grammar:
        """Return the finished automaton. Raise InputError if no string can end.

        The epsilon arcs built so far may form cycles, which a `Grammar` forbids. So each path of
        them is replaced by one arc, from the end of a word to the start of the next.
        """
        word_ends = sorted({START} | {arc.target for arc in self.arcs})
        word_starts = sorted({arc.source for arc in self.arcs})
        end_number = {node: n for n, node in enumerate(word_ends)}
        start_number = {node: n for n, node in enumerate(word_starts, len(word_ends))}
        arcs = [Arc(start_number[a.source], end_number[a.target], a.word) for a in self.arcs]
        finals = {}
        for node, number in end_number.items():
            for reached, log_weight in self.epsilon_closure(node).items():
                if reached in start_number:
                    arcs.append(Arc(number, start_number[reached], EPSILON, log_weight))
                if reached == END:
                    finals[number] = log_weight
        if not finals:
            raise refuse(self.file, "accepts no string", "Give each rule a way to end")
        return automaton(arcs, finals)


def _read_jsgf_text(path: Path) -> str:
    """Read the file in the encoding that its header names, or else in UTF-8."""
    named = re.match(rb"#JSGF\s+V[\d.]+[ \t]+([A-Za-z][\w.:-]*)", read_bytes(path))
    if not named:
        return read_text(path)
    try:
        return read_text(path, named[1].decode())
    except (LookupError, ValueError):
        cause = f"names the encoding {named[1].decode()}, in which it cannot be read"
        raise refuse(f"{path}:1", cause, "Save it as UTF-8, and write that there") from None


def read_jsgf(path: Path, number: Numberer) -> Grammar:
    """Read a JSGF file, and return the automaton of all that its public rules accept.

    `number` turns text into word numbers. Raise InputError if the grammar is invalid or too large.
    """
    try:
        tree: Any = _parser().parse(_read_jsgf_text(path))
    except UnexpectedInput as error:
        cause = f"is not JSGF at column {error.column}"
        remedy = "Write each rule as: public <name> = words; Imports are not supported"
        raise refuse(f"{path}:{error.line}", cause, remedy) from None
    grammar_name, *definitions = tree.children
    rules: dict[str, Tree] = {}
    public = []
    for definition in definitions:
        is_public, rule, choice = definition.children
        if rule in rules:
            raise refuse(f"{path}:{rule.line}", f"defines {rule} again", "Join the two with |")
        rules[rule] = choice
        if is_public:
            public.append(rule)
    if not public:
        raise refuse(path, "has no public rule", "Write 'public' before the rule to recognise")
    builder = _Builder(rules, grammar_name or path.stem, str(path), number)
    for rule in public:
        builder.add(builder.refer(rule, START, END))
    return builder.finish()
