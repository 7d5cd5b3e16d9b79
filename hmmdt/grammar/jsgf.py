"""JSGF grammars: alternatives, weights, options, repeats, rule references, tags and ranges."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from lark import Lark, Token, Tree, UnexpectedInput

from hmmdt.grammar.automata import EPSILON, Arc, Grammar, String, automaton
from hmmdt.grammar.interpreter import Mark, Network, Range, Rule, Tag
from hmmdt.support import limits
from hmmdt.support.errors import refuse, suggest

SYNTAX = r"""
    start: _HEADER? ["grammar" WORD ";"] rule+
    rule: [PUBLIC] NAME "=" choice ";"
    choice: branch ("|" branch)*
    branch: [WEIGHT] item+
    ?item: WORD -> words | QUOTED -> words | NAME -> reference | "(" choice ")"
         | "[" choice "]" -> option | item "*" -> any_number | item "+" -> repeat
         | item TAG -> tagged
    _HEADER: /#JSGF[^;]*;/
    PUBLIC: "public"
    NAME: /<[^<>\s]+>/
    WEIGHT: /\/\s*(\d{1,9}\.?\d*|\.\d+)([eE][-+]?\d\d?)?[fFdD]?\s*\//
    QUOTED: /"(\\.|[^"\\\n])*"/
    WORD: /[^\s;=|*+<>()\[\]{}\/"]+/
    TAG: /\{(\\(.|\n)|[^}\\])*\}/
    %ignore /\s+/ | /\/\/[^\n]*/ | /\/\*(.|\n)*?\*\//
"""
# A whole number, or a range of them such as 1..100 or, in steps of five, 0..100,5.
_RANGE = re.compile(r"(?P<first>-?(0|[1-9]\d{0,8}))(\.\.(?P<last>-?\d{1,9})(,(?P<step>\d{1,9}))?)?")
START, END = 0, 1  # the nodes at which every string starts and ends


class Wording(Protocol):
    """What turns the grammar's text into word numbers. `where` is the text's "file:line"."""

    def words(self, text: str, where: str) -> String:
        """Return the words of a text."""

    def ways_to_say(self, number: int, where: str) -> list[String]:
        """Return the words of each way to say a whole number."""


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

    def __init__(self, rules: dict[str, Tree], grammar: str, file: str, wording: Wording) -> None:
        self.rules = rules
        self.qualifiers = (grammar, grammar.rpartition(".")[2])  # as in <a.pin.d> or <pin.d>
        self.file = file
        self.wording = wording
        self.new_nodes = count(END + 1)
        self.steps = 0
        self.arcs: list[Arc] = []
        self.epsilons: dict[int, list[Arc]] = defaultdict(list)  # by source
        self.open_rules: dict[str, _Expansion] = {}
        self.marks: dict[int, Mark] = {}
        self.beyond_tags: dict[int, int] = {}  # where the end of each tagged part leads in the end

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
            case "words", [token] if written := _RANGE.fullmatch(token):
                self.add_range(written, f"{self.file}:{token.line}", source, target)
            case "words", [token]:
                self.add_words(token, source, target)
            case "tagged", [Tree(data="option", children=[choice]), tag]:
                self.add_epsilon(source, target)  # what was left out sets no slot
                yield self.tagged(choice, tag, source, target)
            case "tagged", [item, tag]:
                yield self.tagged(item, tag, source, target)
            case "option", [choice]:
                self.add_epsilon(source, target)
                yield _Part(choice, source, target)
            case "repeat" | "any_number", [item]:
                start, end = self.enclosed(source, target)
                yield _Part(item, start, end)
                self.add_epsilon(end, start)
                if tree.data == "any_number":
                    self.add_epsilon(source, target)
            case "reference", [token]:
                yield from self.refer(token, source, target)

    def chain(self, source: int, target: int, steps: int) -> list[tuple[int, int]]:
        """Return the (start, end) nodes of `steps` steps in a row from `source` to `target`."""
        return list(pairwise([source, *(next(self.new_nodes) for _ in range(steps - 1)), target]))

    def add_words(self, token: Token, source: int, target: int) -> None:
        """Add the arc of a word, or the arcs of the words between a pair of quotation marks."""
        words = self.wording.words(token.strip('"'), f"{self.file}:{token.line}")
        if not words:
            self.add_epsilon(source, target)
            return
        for word, (start, end) in zip(words, self.chain(source, target, len(words)), strict=True):
            self.arcs.append(Arc(start, end, word))

    def enclosed(self, source: int, target: int) -> tuple[int, int]:
        """Return new nodes for the start and the end of a part, so that its end can be marked."""
        start, end = next(self.new_nodes), next(self.new_nodes)
        self.add_epsilon(source, start)
        self.add_epsilon(end, target)
        return start, end

    def tagged(self, item: Any, tag: Token, source: int, target: int) -> _Part:
        """Return the part of an item with a tag such as {size} or {size:L}, and mark its end."""
        start, end = self.enclosed(source, target)
        self.beyond_tags[end] = self.beyond_tags.get(target, target)
        name, colon, value = re.sub(r"\\(.)", r"\1", tag[1:-1]).partition(":")
        if name.strip():
            self.marks[end] = Tag(start, name.strip(), value.strip() if colon else None)
        return _Part(item, start, end)

    def add_range(self, written: re.Match[str], where: str, source: int, target: int) -> None:
        """Add the arcs of every way to say each number of a range, and mark where they end."""
        first, step = int(written["first"]), int(written["step"] or 1)
        numbers = range(first, int(written["last"] or first) + 1, step) if step else range(0)
        if not numbers:
            remedy = "Write the smaller number first, and any step above 0"
            raise refuse(where, f"the range {written[0]} holds no number", remedy)
        if len(numbers) > limits.RANGE_NUMBERS:
            cause = f"the range {written[0]} has over {limits.RANGE_NUMBERS:,} numbers"
            raise refuse(where, cause, "Take a step, as in 0..90000,100, or take digits one by one")

        wordings = {way: n for n in numbers for way in self.wording.ways_to_say(n, where)}
        self.count_steps(len(numbers))
        start, end = self.enclosed(source, target)
        self.marks[end] = Range(start, wordings)
        self.add_epsilon(start, self.node_before(frozenset(wordings), {frozenset({()}): end}))

    def node_before(self, strings: frozenset[String], nodes: dict[frozenset[String], int]) -> int:
        """Return a node from which just these strings lead to the node of the empty string.

        `nodes` holds the nodes so far, so "twenty" and "thirty" share the words that follow them.
        """
        if strings not in nodes:
            nodes[strings] = next(self.new_nodes)
            endings: dict[int, set[String]] = defaultdict(set)
            for string in filter(None, strings):
                endings[string[0]].add(string[1:])
            for word, rest in sorted(endings.items()):
                self.arcs.append(
                    Arc(nodes[strings], self.node_before(frozenset(rest), nodes), word)
                )
            if () in strings:
                self.add_epsilon(nodes[strings], nodes[frozenset({()})])
        return nodes[strings]

    def add_public(self, rule: Token) -> None:
        """Add the paths of a public rule, and mark where they begin."""
        start = next(self.new_nodes)
        self.add_epsilon(START, start)
        self.marks[start] = Rule(rule[1:-1])
        self.add(self.refer(rule, start, END))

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
            if self.open_rules[rule].target != self.beyond_tags.get(target, target):
                raise refuse(where, f"{rule} refers to itself before its end", "Use + or * instead")
            self.add_epsilon(source, self.open_rules[rule].source)
        else:
            start = next(self.new_nodes)
            self.add_epsilon(source, start)
            self.open_rules[rule] = _Expansion(start, self.beyond_tags.get(target, target))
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

    def network(self) -> Network:
        """Return the arcs as they were built, with their marks."""
        epsilons = [arc for arcs in self.epsilons.values() for arc in arcs]
        return Network(self.arcs + epsilons, frozenset([END]), self.marks)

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


def parse_jsgf(text: str, path: Path, wording: Wording) -> tuple[Grammar, Network]:
    """Return the automaton of all that the public rules of a JSGF file's text accept.

    The second result is the same grammar as it was written, for finding rules and slots. Raise
    InputError if the grammar is invalid or too large.
    """
    try:
        tree: Any = _parser().parse(text)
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
    builder = _Builder(rules, grammar_name or path.stem, str(path), wording)
    for rule in public:
        builder.add_public(rule)
    return builder.finish(), builder.network()
