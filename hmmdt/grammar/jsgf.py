"""JSGF grammars: alternatives, weights, options, repeats and rule references."""

import math
import re
from collections import defaultdict
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from hmmdt.corpus.words import Numberer, split_words
from hmmdt.grammar.automata import EPSILON, Arc, Grammar, automaton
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
DEEPEST = 100  # expansions within expansions, well inside Python's own limit
STEPS_PER_ARC = 5  # of building, that the largest grammar may take
START, END = 0, 1  # nodes


@cache
def _parser() -> Lark:
    return Lark(SYNTAX, parser="lalr")


def _weight(branch: Any) -> float:
    written = branch.children[0]
    return 1.0 if written is None else float(written.strip("/").strip().rstrip("fFdD"))


class _Expansion(NamedTuple):
    """The nodes between which a rule is being expanded."""

    source: int
    target: int


class _Builder:
    """Thompson's construction: each expansion adds the paths between two given nodes."""

    def __init__(self, rules: dict[str, Tree], grammar: str, file: str, number: Numberer) -> None:
        self.rules = rules
        self.qualifiers = (grammar, grammar.rpartition(".")[2])  # <com.acme.pin.d> and <pin.d>
        self.file = file
        self.number = number
        self.new_nodes = count(END + 1)
        self.steps = 0
        self.arcs: list[Arc] = []
        self.epsilons: dict[int, list[Arc]] = defaultdict(list)  # by source
        self.open_rules: dict[str, _Expansion] = {}

    def spend(self, steps: int, depth: int = 0) -> None:
        """Refuse a grammar as soon as it outgrows the limit."""
        self.steps += steps
        most = limits.GRAMMAR_ARCS
        if self.steps > STEPS_PER_ARC * most or len(self.arcs) > most or depth > DEEPEST:
            cause = f"has more than {most:,} words once expanded, or nests too deeply"
            raise refuse(self.file, cause, "Simplify it")

    def skip(self, source: int, target: int, log_weight: float = 0.0) -> None:
        """Add an epsilon arc."""
        self.epsilons[source].append(Arc(source, target, EPSILON, log_weight))

    def add(self, tree: Any, source: int, target: int, depth: int = 0) -> None:
        """Add the paths of an expansion."""
        self.spend(1, depth)
        depth += 1
        match tree.data, tree.children:
            case "choice", branches:
                heaviest = max(map(_weight, branches))
                for branch in filter(_weight, branches):  # one of weight 0 is never taken
                    node = source
                    if _weight(branch) < heaviest:
                        node = next(self.new_nodes)
                        self.skip(source, node, math.log(_weight(branch)) - math.log(heaviest))
                    self.add(branch, node, target, depth)
            case "branch", [_, *items]:
                for item, (start, end) in zip(
                    items, self.chain(source, target, len(items)), strict=True
                ):
                    self.add(item, start, end, depth)
            case "words", [token]:
                self.say(token, source, target)
            case "option", [choice]:
                self.skip(source, target)
                self.add(choice, source, target, depth)
            case "repeat" | "any_number", [item]:
                start, end = next(self.new_nodes), next(self.new_nodes)
                self.skip(source, start)
                self.add(item, start, end, depth)
                self.skip(end, start)
                self.skip(end, target)
                if tree.data == "any_number":
                    self.skip(source, target)
            case "reference", [token]:
                self.refer(token, source, target, depth)

    def chain(self, source: int, target: int, steps: int) -> list[tuple[int, int]]:
        """The ends of each of some steps in a row."""
        return list(pairwise([source, *(next(self.new_nodes) for _ in range(steps - 1)), target]))

    def say(self, token: Token, source: int, target: int) -> None:
        """Add a word, or the words in a pair of quotation marks."""
        words = self.number(split_words(token.strip('"')), f"{self.file}:{token.line}")
        if not words:
            self.skip(source, target)
            return
        for word, (start, end) in zip(words, self.chain(source, target, len(words)), strict=True):
            self.arcs.append(Arc(start, end, word))

    def refer(self, token: Token, source: int, target: int, depth: int) -> None:
        """Add the rule that `token` names."""
        where = f"{self.file}:{token.line}"
        qualifier, _, simple = token[1:].rpartition(".")
        rule = f"<{simple}" if qualifier in self.qualifiers else str(token)
        if rule == "<VOID>":
            return
        if rule == "<NULL>":
            self.skip(source, target)
        elif rule not in self.rules:
            raise refuse(where, f"the rule {rule} is not defined", suggest(rule, self.rules))
        elif rule in self.open_rules:
            if self.open_rules[rule].target != target:
                raise refuse(where, f"{rule} refers to itself before its end", "Use + or * instead")
            self.skip(source, self.open_rules[rule].source)
        else:
            start = next(self.new_nodes)
            self.skip(source, start)
            self.open_rules[rule] = _Expansion(start, target)
            self.add(self.rules[rule], start, target, depth)
            del self.open_rules[rule]

    def epsilon_closure(self, node: int) -> dict[int, float]:
        """The nodes that epsilon arcs lead to, each with its best log weight."""
        best, waiting = {node: 0.0}, [node]
        while waiting:
            for arc in self.epsilons[waiting.pop()]:
                if (log_weight := best[arc.source] + arc.log_weight) > best.get(
                    arc.target, -math.inf
                ):
                    best[arc.target] = log_weight
                    waiting.append(arc.target)
        self.spend(len(best))
        return best

    def finish(self) -> Grammar:
        """Epsilon arcs may form cycles. Replace them by single steps from word to word."""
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


def _text(path: Path) -> str:
    """In the encoding that its header names, or else in UTF-8."""
    named = re.match(rb"#JSGF\s+V[\d.]+[ \t]+([A-Za-z][\w.:-]*)", read_bytes(path))
    if not named:
        return read_text(path)
    try:
        return read_text(path, named[1].decode())
    except (LookupError, ValueError):
        cause = f"names the encoding {named[1].decode()}, in which it cannot be read"
        raise refuse(f"{path}:1", cause, "Save it as UTF-8, and write that there") from None


def read_jsgf(path: Path, number: Numberer) -> Grammar:
    """What any public rule of the file accepts."""
    try:
        tree: Any = _parser().parse(_text(path))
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
        builder.refer(rule, START, END, 0)
    return builder.finish()
