"""Read a shell script with the tree-sitter grammar of Bash. Nothing is ever run."""

import re
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from slurmfault._base.errors import UsageError

_BASH = Language(tree_sitter_bash.language())
_DEEPEST_EMBEDDING = 4
_DEEPEST_WORD = 50
_MOST_COMMANDS = 5_000
_MOST_WORDS = 50_000

_NOT_SHELL = re.compile(r"\.(py|r|jl|pl|ya?ml|toml|json)$", re.I)
_SUBSTITUTIONS = ("command_substitution", "process_substitution", "expansion")
_COMMANDS = ("command", "declaration_command", "unset_command")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_WORDS = (
    *("word", "number", "string", "raw_string", "ansi_c_string", "concatenation"),
    *("expansion", "simple_expansion"),
)
_SHELLS = re.compile(r"(.*/)?((ba|da|k|z)?sh|sbatch|ssh)")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::?[-=?]([^{}]*))?\})")
_REST_OF_LINE = re.compile(r"(?:[ \t]*\\\n)*([^\n]*)")
# The parser gets an underscore for each of these, so that it reads them as parts of plain words.
_MASKED = re.compile(
    r"""[^\x01-\x7f]             # one byte for each character makes its offsets those of the text
      | \$(?=\w)                 # it splits `$A/$b/c` in two
      | (?<![^\s;&|(!])\[(?=\s)  # it lets `[ -z "$1" ] || [ $# -lt 2 ]` run on to a later `]`
    """,
    re.VERBOSE,
)


class TooLarge(UsageError):
    """A script that would take too long to read."""

    def __init__(self, excess: str) -> None:
        super().__init__(
            f"it has {excess}, which is the limit. "
            "Move the bulk of it to a file of its own, and have the script run that"
        )
        self.excess = excess


class Span(NamedTuple):
    """Offsets in the script's text."""

    start: int
    end: int


@dataclass(frozen=True)
class Word:
    """`text` has no quotes, and its variables are not expanded. Lines count from 1."""

    text: str
    line: int
    unquoted: str
    """The part that stands outside quotes and substitutions."""
    span: Span


@dataclass(frozen=True)
class Command:
    """A simple command, without its redirections and its leading assignments."""

    words: Sequence[Word]
    last_line: int
    rest_of_line: str
    is_top_level: bool
    """Whether it is a statement of the script itself, and not part of another."""

    @property
    def span(self) -> Span:
        return Span(self.words[0].span.start, self.words[-1].span.end)

    @property
    def argv(self) -> list[str]:
        return [word.text for word in self.words]


@dataclass(frozen=True)
class Comment:
    text: str
    line: int
    starts_line: bool


@dataclass
class Script:
    """What a script holds, each list in order, whether or not that part would run."""

    commands: list[Command] = field(default_factory=list)
    assignments: list[tuple[str, str]] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """Every word, also those of tests, loops and redirections, and every here-document."""
    embedded: list[str] = field(default_factory=list)
    """The code that it hands to another shell, as with `sbatch <<EOF` or `bash -c`."""
    functions: dict[str, Span] = field(default_factory=dict)
    first_code_line: int | None = None


def without_comment_lines(text: str) -> str:
    """Also for the other languages in which # starts a comment."""
    return re.sub(r"(?m)^[ \t]*#.*", "", text)


def may_be_shell(name: str) -> bool:
    return not _NOT_SHELL.search(name)


def parse(text: str) -> Script:
    """Read what can be read. A syntax error hides only the statements that it breaks.

    Raises `TooLarge`.
    """
    return _Reader(text).read()


def parse_with_embedded(text: str, depth: int = _DEEPEST_EMBEDDING) -> Iterator[Script]:
    """Yield the script, and then each script that it hands to another shell."""
    yield (script := parse(text))
    for code in script.embedded if depth else ():
        yield from parse_with_embedded(code, depth - 1)


def expand(text: str, values: Mapping[str, str]) -> str:
    """Put in the variables that have a value or a default. The others stay as they are."""
    return _VARIABLE.sub(
        lambda found: values.get(found[1] or found[2]) or found[3] or found[0], text
    )


def _braced(text: str) -> str:
    """Keep a variable's name apart from what follows once the quotes are gone, as in "$A"b."""
    return re.sub(r"\$([A-Za-z_]\w*)\Z", r"${\1}", text)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._script = Script()

    def read(self) -> Script:
        script = self._script
        root = Parser(_BASH).parse(_MASKED.sub("_", self._text).encode()).root_node
        code = (node for node in root.children if node.type != "comment")
        script.first_code_line = next((self._line(node.start_byte) for node in code), None)
        # A stack, since a long chain of && nests deeper than Python may recurse.
        stack = [(root, root, 0)]
        while stack:
            node, parent, depth = stack.pop()
            if depth > _DEEPEST_WORD:
                raise TooLarge(f"substitutions more than {_DEEPEST_WORD} levels deep")
            if len(script.commands) + len(script.assignments) > _MOST_COMMANDS:
                raise TooLarge(f"more than {_MOST_COMMANDS:,} commands")
            if (
                len(script.texts) + (node.child_count if node.type in _COMMANDS else 0)
                > _MOST_WORDS
            ):
                raise TooLarge(f"more than {_MOST_WORDS:,} words")
            self._visit(node, parent)
            depth += node.type in _SUBSTITUTIONS
            stack += [(child, node, depth) for child in reversed(node.named_children)]
        return script

    def _visit(self, node: Node, parent: Node) -> None:
        script = self._script
        if node.type == "comment":
            line = self._line(node.start_byte)
            starts_line = self._line_starts[line - 1] == node.start_byte
            script.comments.append(Comment(self._source(node), line, starts_line))
        elif node.type in _COMMANDS or self._is_option(node):
            if node.type in _COMMANDS or parent.type not in _COMMANDS:
                self._add_command(node, parent)
        elif node.type == "variable_assignment":
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            if name and (value is None or value.type != "array"):
                script.assignments.append((self._source(name), self._value(value) if value else ""))
        elif node.type == "function_definition" and (name := node.child_by_field_name("name")):
            script.functions[self._source(name)] = Span(*node.byte_range)
        elif node.type == "heredoc_body":
            script.texts.append(body := self._source(node))
            if re.search(r"(?m)\A\s*#!.*sh\b|^\s*#SBATCH", body):
                script.embedded.append(body)
        elif node.type in _WORDS and parent.type not in _WORDS:
            script.texts.append(self._value(node))

    def _is_option(self, node: Node) -> bool:
        """The grammar takes `--mem=1G` at the start of a command for an assignment."""
        return node.type == "variable_assignment" and self._text[node.start_byte] == "-"

    def _add_command(self, node: Node, parent: Node) -> None:
        statement = parent if parent.type == "redirected_statement" else node
        parts: list[Node] = []
        for child in node.children if node.type in _COMMANDS else [node]:
            is_prefix = not parts and child.type == "variable_assignment"
            if self._is_option(child) or not (is_prefix or child.type in (*_REDIRECTS, "comment")):
                parts.append(child)
        redirects = [child for child in statement.children if child.type in _REDIRECTS]
        for redirect in redirects:  # the grammar gives a redirection the words that follow it
            parts += redirect.children_by_field_name("destination")[1:]
            parts += redirect.children_by_field_name("argument")
        words = [self._word(part) for part in parts if not part.is_missing]
        if not words:
            return
        rest = _REST_OF_LINE.match(self._text, statement.end_byte, statement.end_byte + 1000)
        assert rest
        command = Command(words, self._line(rest.end()), rest[1], parent.type == "program")
        self._script.commands.append(command)
        self._add_embedded(command.argv, redirects)

    def _add_embedded(self, argv: Sequence[str], redirects: Sequence[Node]) -> None:
        embedded = self._script.embedded
        for index, word in enumerate(argv):
            before = argv[index - 1] if index else ""
            if word.startswith("--wrap="):
                embedded.append(word.removeprefix("--wrap="))
            elif before in ("--wrap", "eval") or (
                re.fullmatch(r"-[a-z]*c", before) and any(map(_SHELLS.fullmatch, argv[:index][-4:]))
            ):
                embedded.append(word)
        if any(map(_SHELLS.fullmatch, argv)):
            bodies = (n for each in redirects for n in each.children if n.type == "heredoc_body")
            embedded += map(self._source, bodies)

    def _word(self, node: Node) -> Word:
        inner = node.children[0] if node.type == "command_name" and node.children else node
        pieces = inner.children if inner.type == "concatenation" else [inner]
        unquoted = "".join(self._source(piece) for piece in pieces if piece.type == "word")
        return Word(
            self._value(inner), self._line(node.start_byte), unquoted, Span(*node.byte_range)
        )

    def _value(self, node: Node, depth: int = _DEEPEST_WORD) -> str:
        source = self._source(node)
        if node.type == "word":
            return re.sub(r"\\(.)", r"\1", _braced(source))
        if node.type in ("raw_string", "ansi_c_string"):
            return source.removeprefix("$")[1:-1]
        if node.type == "string_content":
            return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", _braced(source))
        if node.type == '"':
            return source[:-1]
        if node.type not in ("string", "concatenation", "variable_assignment") or not depth:
            return source
        text, end = "", node.start_byte
        for child in node.children:  # a string's line feeds lie between its children
            text += self._text[end : child.start_byte] + self._value(child, depth - 1)
            end = child.end_byte
        return text

    def _source(self, node: Node) -> str:
        return self._text[node.start_byte : node.end_byte]

    def _line(self, offset: int) -> int:
        return bisect(self._line_starts, offset)
