"""JSGF grammars: alternatives, weights, options, repeats and rule references."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from hmmdt import limits
from hmmdt.errors import refuse, suggest
from hmmdt.grammar import EMPTY, Arc, Grammar, automaton
from hmmdt.words import split_words

SYNTAX = r"""
    start: HEADER? ("grammar" WORD ";")? rule+
    rule: [PUBLIC] NAME "=" choice ";"
    choice: branch ("|" branch)*
    branch: [WEIGHT] item+
    ?item: WORD -> words | QUOTED -> words | NAME -> reference | "(" choice ")"
         | "[" choice "]" -> option | item "*" -> any_number | item "+" -> repeat
    HEADER: /#JSGF[^;]*;/
    PUBLIC: "public"
    NAME: /<[^<>\s]+>/
    WEIGHT: /\/\s*(\d{1,9}\.?\d*|\.\d+)\s*\//
    QUOTED: /"[^"\n]*"/
    WORD: /[^\s;=|*+<>()\[\]{}\/"]+/
    %ignore /\s+/ | /\/\/[^\n]*/ | /\/\*(.|\n)*?\*\// | /\{[^}]*\}/
"""
DEEPEST = 100


@cache
def _parser() -> Lark:
    return Lark(SYNTAX, parser="lalr")


class _Builder:
    """Thompson's construction: each expansion adds the paths between two given nodes."""

    def __init__(
        self, rules: dict[str, Tree], name: str, number: Callable[[str, str], int]
    ) -> None:
        self.rules, self.name, self.number = rules, name, number
        self.nodes, self.size = count(2), 0
        self.arcs: list[Arc] = []
        self.skips: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self.open_rules: dict[str, tuple[int, int]] = {}

    def grow(self, by: int, depth: int = 0) -> None:
        self.size += by
        if (
            self.size > 5 * limits.GRAMMAR_ARCS
            or len(self.arcs) > limits.GRAMMAR_ARCS
            or depth > DEEPEST
        ):
            cause = (
                f"has more than {limits.GRAMMAR_ARCS:,} words once expanded, or nests too deeply"
            )
            raise refuse(self.name, cause, "Simplify it")

    def add(self, tree: Tree, source: int, target: int, depth: int = 0) -> None:
        self.grow(1, depth)
        depth += 1
        match tree.data, tree.children:
            case "choice", branches:
                weights = [float(str(b.children[0] or "1").strip("/")) for b in branches]
                for branch, weight in zip(branches, weights, strict=True):
                    node = source
                    if weight < max(weights):
                        node = next(self.nodes)
                        self.skips[source].append((node, math.log(weight / max(weights) + 1e-300)))
                    self.add(branch, node, target, depth)
            case "branch", [_, *items]:
                nodes = [source, *(next(self.nodes) for _ in items[1:]), target]
                for item, start, end in zip(items, nodes, nodes[1:], strict=False):
                    self.add(item, start, end, depth)
            case "words", [Token() as token]:
                for word in split_words(token.strip('"')):
                    node = next(self.nodes) if " " in token else target
                    self.arcs.append(
                        (source, node, self.number(word, f"{self.name}:{token.line}"), 0)
                    )
                    source = node
                self.skips[source].append((target, 0))
            case "option", [choice]:
                self.skips[source].append((target, 0))
                self.add(choice, source, target, depth)
            case "repeat" | "any_number", [item]:
                start, end = next(self.nodes), next(self.nodes)
                self.skips[source].append((start, 0))
                self.skips[end] += [(start, 0), (target, 0)]
                self.skips[source] += [(target, 0)] * (tree.data == "any_number")
                self.add(item, start, end, depth)
            case "reference", [Token() as token]:
                self.refer(token, source, target, depth)

    def refer(self, rule: Token, source: int, target: int, depth: int) -> None:
        where = f"{self.name}:{rule.line}"
        if rule in ("<NULL>", "<VOID>"):
            self.skips[source] += [(target, 0)] * (rule == "<NULL>")
        elif rule not in self.rules:
            raise refuse(where, f"the rule {rule} is not defined", suggest(rule, self.rules))
        elif rule in self.open_rules:
            start, end = self.open_rules[rule]
            if end != target:
                raise refuse(where, f"{rule} refers to itself before its end", "Use + or * instead")
            self.skips[source].append((start, 0))
        else:
            self.open_rules[rule] = start, _ = next(self.nodes), target
            self.skips[source].append((start, 0))
            self.add(self.rules[rule], start, target, depth)
            del self.open_rules[rule]

    def reachable(self, node: int) -> dict[int, float]:
        """By skips alone, each with its best weight."""
        best, waiting = {node: 0.0}, [node]
        while waiting:
            here = waiting.pop()
            for there, weight in self.skips[here]:
                if best[here] + weight > best.get(there, -math.inf):
                    best[there] = best[here] + weight
                    waiting.append(there)
        self.grow(len(best))
        return best

    def finish(self) -> Grammar:
        """Skips may form cycles. Replace them by single steps from words' ends to their starts."""
        ends = {node: n for n, node in enumerate(sorted({0} | {arc[1] for arc in self.arcs}))}
        starts = {
            node: n for n, node in enumerate(sorted({arc[0] for arc in self.arcs}), len(ends))
        }
        arcs = [(starts[source], ends[target], word, 0.0) for source, target, word, _ in self.arcs]
        finals = {}
        for node, end in ends.items():
            reached = self.reachable(node)
            arcs += [
                (end, starts[n], EMPTY, weight) for n, weight in reached.items() if n in starts
            ]
            if 1 in reached:
                finals[end] = reached[1]
        if not finals:
            raise refuse(self.name, "accepts no string", "Give each rule a way to end")
        return automaton(arcs, finals)


def parse_jsgf(text: str, name: str, number: Callable[[str, str], int]) -> Grammar:
    """What any public rule accepts. `number(word, where)` gives a word's number, or raises."""
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        remedy = "Write each rule as: public <name> = words; Imports are not supported"
        raise refuse(
            f"{name}:{error.line}", f"is not JSGF at column {error.column}", remedy
        ) from None
    rules: dict[str, Tree] = {}
    public = []
    definitions: list[Any] = [c.children for c in tree.children if isinstance(c, Tree)]
    for is_public, rule, choice in definitions:
        if rule in rules:
            raise refuse(f"{name}:{rule.line}", f"defines {rule} again", "Join the two with |")
        rules[rule] = choice
        public += [rule] * bool(is_public)
    if not public:
        raise refuse(name, "has no public rule", "Write 'public' before the rule to recognise")
    builder = _Builder(rules, name, number)
    for rule in public:
        builder.refer(rule, 0, 1, 0)
    return builder.finish()
