"""Formulas, prose and tables in LaTeX that fits the article class.

The mathematics needs only amsmath, and keeps to what MathJax also knows. Neither breaks a display
into lines, so that is done here, from the widths of Computer Modern at 10 points.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from cvxgel.data.typeset import is_function, matrix_rows, of_numbers, passages, tokens_of

# In points. The article class has 345, and the equivalent of 329 when its type is 11 points.
_LINE = 325.0
_INDENT, _LEAD, _COLUMN_GAP = 20.0, 56.0, 10.0
_WIDEST_PIECE = 220.0  # What cannot be broken must fit beside a lead and an indent.
_SCRIPT = 0.82  # The width of a script, as a share of the same in full size.
_MOST_ROWS = 16  # A page cannot end inside a display.
_LONGEST_WORD = 16  # In characters. A longer one may be broken anywhere.
# What a break costs, in points left empty: before each kind of piece, and for each open bracket.
_BEFORE_WORDS, _BEFORE_RELATION, _BEFORE_SIGN, _ANYWHERE, _PER_BRACKET = 0, 30, 60, 400, 70

_RELATIONS = {
    "=": "=", "<": "<", ">": ">", "≤": r"\le", "≥": r"\ge", "∈": r"\in", "⪰": r"\succeq",
    "⪯": r"\preceq", "≻": r"\succ", "≠": r"\ne", "→": r"\to", "≈": r"\approx",
}  # fmt: skip
_SIGNS = {
    "+": "+", "−": "-", "-": "-", "·": r"\cdot", "×": r"\times", "∘": r"\circ", "⊗": r"\otimes",
    "±": r"\pm",
}  # fmt: skip
_OPERATORS = {"Σ": r"\sum", "Π": r"\prod", "∫": r"\int"}
_GREEK = {
    letter: "\\" + (str.title if letter.isupper() else str.lower)(unicodedata.name(letter).split()[-1])
    for letter in "αβγδζηθικμνξπρστυχψωΓΔΘΞΦΨΩ"
}  # fmt: skip
_SYMBOLS = _RELATIONS | _SIGNS | _OPERATORS | _GREEK | {
    "λ": r"\lambda", "Λ": r"\Lambda", "φ": r"\varphi", "ε": r"\varepsilon", "∞": r"\infty",
    "‖": r"\Vert", "′": "'", "*": r"\ast", "∂": r"\partial", "⊤": r"\top", "ℝ": r"\mathbf{R}",
    "√": r"\surd", "⟨": r"\langle", "⟩": r"\rangle", "…": r"\ldots", ":": "{:}", "²": "{}^2",
    "∇": r"\nabla",
}  # fmt: skip
_FOREIGN = {symbol: name for symbol, name in _SYMBOLS.items() if not symbol.isascii()}
_ESCAPED = {character: "\\" + character for character in "#$%&_{}"}
_IN_PROSE = {symbol: f"${name}$" for symbol, name in _FOREIGN.items()} | _ESCAPED | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
}  # fmt: skip
# MathJax reads no commands inside \text, so these are set as mathematics.
_OUTSIDE_TEXT = _FOREIGN | _ESCAPED | {
    "\\": r"\backslash", "^": r"\hat{\ }", "~": r"\sim", "<": "<", ">": ">", "|": "|",
}  # fmt: skip
_TEXT_WIDTHS = {
    **dict.fromkeys("ijlf.,:;'![]|", 3.1), **dict.fromkeys(" -()rst", 4.0),
    **dict.fromkeys("acegoz0123456789", 5.0), **dict.fromkeys("bdhknpquvxy_", 5.6),
    **dict.fromkeys("mw", 8.4), **dict.fromkeys("MW∞…", 10.5),
}  # fmt: skip


class Piece(NamedTuple):
    """What stays on one line, its width, and the cost of a break before it."""

    code: str
    width: float
    cost: float = _ANYWHERE


def as_latex(prose: str) -> str:
    """Paragraphs, one to a line. Users' text stays text."""
    return "\n\n".join(map(_paragraph, filter(None, prose.split("\n"))))


def _paragraph(prose: str) -> str:
    code, width = "", 0.0
    for words, formula in passages(prose):
        stretches = re.split(rf"(?<=\S{{{_LONGEST_WORD}}})(?<=[\W_])(?=\w)|(?<=\w{{30}})", words)
        code += r"\allowbreak{}".join(s.translate(str.maketrans(_IN_PROSE)) for s in stretches)
        lines = _lines(_pieces(iter(tokens_of(formula))), _LINE / 4)
        code += "$" + r" \allowbreak ".join(line.code for line in lines) + "$" if lines else ""
        width += _text_width(words) + sum(line.width for line in lines)
    # TeX would sooner run into the margin than stretch a line that has names or formulas in it.
    return code if width < _LINE - _INDENT else f"{{\\sloppy {code}\\par}}"


def displayed(formulas: Sequence[str]) -> str:
    """Formulas in a column, with any leading "where" or "subject to" said once, on their left."""
    found = [
        re.fullmatch(r'(?s)("where"|"subject to"|"with"|[WL](?= =)|)(.*)', f) for f in formulas
    ]
    split = [(match[1], match[2].removeprefix('"   "')) for match in found if match]
    room = _LINE - (_LEAD if any(lead for lead, _ in split) else 0)
    blocks = []
    for lead, group in groupby(split, key=lambda pair: pair[0]):
        shown = rf"\text{{{lead[1:-1]}}} \quad" if lead.startswith('"') else lead
        for _, formula in group:
            first, *rest = _lines(_pieces(iter(tokens_of(formula))), room, _INDENT)
            start = r"\quad {}" if formula.startswith((" +", " −")) and not lead else ""
            row = " ".join(filter(None, [shown, "&", start, first.code]))
            blocks.append([row, *(rf"& \qquad {{}} {line.code}" for line in rest)])
            shown = ""
    pages = (" \\\\\n".join(rows) for rows in _pages(blocks))
    return "\n".join(f"\\begin{{align*}}\n{page}\n\\end{{align*}}" for page in pages)


def tabulated(cells: list[list[str]], numeric: list[bool]) -> str:
    """A table under its header. If it is too wide it comes in parts, each with two key columns."""
    pieces = [[_cell(cell) for cell in row] for row in cells]
    for room in range(220, 70, -10):
        rows = [[_lines(cell, room) for cell in row] for row in pieces]
        widths = [
            _COLUMN_GAP + max((line.width for cell in column for line in cell), default=0)
            for column in zip(*rows, strict=True)
        ]
        if sum(widths) <= _LINE:
            break
    parts: list[list[int]] = [[]]
    for j, width in enumerate(widths):
        if j > 2 and sum(widths[k] for k in parts[-1]) + width > _LINE:
            parts.append([0, 1])
        parts[-1].append(j)
    arrays = []
    for part in parts:
        header, *body = (_array_rows([row[j] for j in part]) for row in rows)
        columns = "".join("r" if numeric[j] else "l" for j in part)
        arrays += [
            f"\\[\\begin{{array}}{{{columns}}}\n"
            + " \\\\\n".join(header) + " \\\\ \\hline\n" + " \\\\\n".join(page)
            + "\n\\end{array}\\]"
            for page in _pages(body)
        ]  # fmt: skip
    return "\n".join(arrays)


def _cell(cell: str) -> list[Piece]:
    if numbers := of_numbers(cell):
        return _pieces(iter(tokens_of(numbers)), _LINE / 4)
    return [
        piece
        for words, formula in passages(cell)
        for piece in _words(words) + _pieces(iter(tokens_of(formula)), _LINE / 4, is_small=True)
    ]


def _array_rows(cells: list[list[Piece]]) -> list[str]:
    # The braces keep a leading bracket or star from being read as part of the line break before.
    return [
        " & ".join(
            "" if k >= len(cell) else "{}" * (k > 0 or cell[k].code[0] in "[*") + cell[k].code
            for cell in cells
        )
        for k in range(max(map(len, cells)))
    ]


def _pages(blocks: list[list[str]]) -> list[list[str]]:
    """Rows in runs that are short enough. A block is split only if it is too long by itself."""
    pages: list[list[str]] = [[]]
    for block in blocks:
        for start in range(0, len(block), _MOST_ROWS):
            rows = block[start : start + _MOST_ROWS]
            if pages[-1] and sum(1 + row.count("\\\\") for row in pages[-1] + rows) > _MOST_ROWS:
                pages.append([])
            pages[-1] += rows
    return pages


def _lines(pieces: list[Piece], room: float, indent: float = 0.0) -> list[Piece]:
    """Each line ends where the break and the room left empty cost least."""
    lines: list[Piece] = []
    while pieces:
        ends = list(accumulate((piece.width for piece in pieces), initial=indent * bool(lines)))
        count = len(pieces)
        if ends[-1] > room and count > 1:
            fitting = (k for k in range(1, count) if ends[k] <= room)
            count = min(fitting, key=lambda k: pieces[k].cost - ends[k], default=1)
        lines.append(_joined(pieces[:count]))
        pieces = pieces[count:]
    return lines


def _joined(pieces: Sequence[Piece]) -> Piece:
    code = " ".join(piece.code for piece in pieces)
    code = re.sub(r"(?:\\text\{[^{}]*\} ?){2,}", lambda run: run[0].replace(r"} \text{", ""), code)
    return Piece(code, sum(piece.width for piece in pieces))


def _text_width(text: str) -> float:
    return sum(_TEXT_WIDTHS.get(character, 7.9) for character in text)


def _words(text: str) -> list[Piece]:
    pieces = []
    for word in re.findall(r" *[^ ]+ *| +", re.sub(r"\s", " ", text)):
        size = len(word) if len(word) <= _LONGEST_WORD and _text_width(word) < _LINE / 4 else 1
        for start in range(0, len(word), size):
            part = word[start : start + size]
            codes = (
                f"{{{_OUTSIDE_TEXT[c]}}}" if c in _OUTSIDE_TEXT else rf"\text{{{c}}}" for c in part
            )
            code = _joined([Piece(code, 0) for code in codes]).code
            cost = _BEFORE_SIGN + (0 if start == 0 else 40 if word[start - 1] == "_" else 80)
            pieces.append(Piece(code, _text_width(part), cost))
    return pieces


def _pieces(
    tokens: Iterator[str], widest: float = _WIDEST_PIECE, is_small: bool = False
) -> list[Piece]:
    """Read up to the closing brace, or to the end. Small is a script, or a cell of a table."""
    pieces: list[Piece] = []
    brackets: list[str] = []
    last, scripts = "(", ""
    for token in tokens:
        if token == "}":
            break
        if token in ("_", "^", "′") and pieces:
            inner = [Piece(r"\prime", 3)] if token == "′" else _script(tokens)
            mark = token.replace("′", "^")
            pieces[-1:] = _scripted(pieces[-1], mark, inner, mark in scripts, widest)
            scripts = mark if mark in scripts else scripts + mark
            continue
        follows_operand = last not in ("(", "[", ",", ";", *_RELATIONS, *_SIGNS)
        is_bar = token in "‖|"
        closes = token in ")]" or (is_bar and follows_operand and brackets[-1:] == [token])
        if token[0] == '"':
            # Words are set off by spaces, and a name that stands as a factor or an index is not.
            is_name = last in "([‖|" or (is_small and " " not in token)
            name = token[1:-1]
            is_words = name in ("for", "over", "with") or (" " in name and not is_name)
            lead = " " * (is_words and bool(pieces)) or "\u2009" * (follows_operand and not is_name)
            new = _words(lead + name + " " * (is_words or name[:1] + name[-1:] == "()"))
            new[:1] = [p._replace(cost=_BEFORE_WORDS if is_words else _ANYWHERE) for p in new[:1]]
        elif token == "⟦":
            new = _matrix(matrix_rows(tokens), widest)
        elif token == "{":
            new = _pieces(tokens, widest, is_small)
        elif is_bar:
            name = ("\\r" if closes else "\\l") + ("Vert" if token == "‖" else "vert")
            new = [Piece(name, 5 if token == "‖" else 3)]
        else:
            new = [_symbol(token, follows_operand)]
        if last in (",", ";"):
            new[:1] = [piece._replace(cost=_BEFORE_RELATION) for piece in new[:1]]
        extra = _PER_BRACKET * len(brackets) + _ANYWHERE * (closes or token in ",;" or last in "([")
        pieces += [piece._replace(cost=piece.cost + extra) for piece in new]
        if closes:
            del brackets[-1:]
        elif token in "([" or is_bar:
            brackets.append(token)
        last, scripts = "(" if is_bar and not closes else token, ""
    return pieces


def _symbol(token: str, follows_operand: bool) -> Piece:
    code = _SYMBOLS.get(token) or _ESCAPED.get(token, token)
    if token in _RELATIONS:
        return Piece(code, 13.4, _BEFORE_RELATION)
    if token in _SIGNS and follows_operand:
        return Piece(code, 12.3, _BEFORE_SIGN + _PER_BRACKET * (token not in "+−"))
    if token in _OPERATORS:
        return Piece(code, 18)
    if is_function(token):
        is_known = token in ("det", "exp", "inf", "ln", "log", "max", "min", "sup")
        return Piece(
            "\\" + token if is_known else rf"\operatorname{{{token}}}", _text_width(token) + 4
        )
    if token.isalpha():
        return Piece(
            code,
            11
            if token in "MW"
            else 9.2
            if token.isupper() or token == "m"
            else 7.4
            if token in "wψφ"
            else 6,
        )
    return Piece(code, _text_width(token) + 1.7 * (token in ",;"))


def _script(tokens: Iterator[str]) -> list[Piece]:
    token = next(tokens, "}")
    return _pieces(tokens if token == "{" else iter([token]), is_small=True)


def _scripted(
    base: Piece, mark: str, inner: list[Piece], is_taken: bool, widest: float
) -> list[Piece]:
    script = _joined(inner)
    if mark == "_" and base.width + _SCRIPT * script.width > widest * 0.7:
        # An index this long, as of a column's name, goes in brackets, where it can be broken.
        return [base, Piece("[", 3, 2 * _ANYWHERE), *inner, Piece("]", 3, 2 * _ANYWHERE)]
    code = f"{{{base.code}}}" if is_taken else base.code
    return [
        Piece(
            f"{code}{mark}{{{script.code}}}", base.width + _SCRIPT * script.width + 0.5, base.cost
        )
    ]


def _matrix(rows: list[list[list[str]]], widest: float) -> list[Piece]:
    """As an array if that fits, and otherwise row by row with semicolons between."""
    entries = [[_joined(_pieces(iter(entry))) for entry in row] for row in rows]
    widths = [max(entry.width for entry in column) for column in zip(*entries, strict=False)]
    width = sum(widths) + _COLUMN_GAP * len(widths) + 4
    # amsmath sets at most 10 columns.
    if (
        width <= widest
        and len(widths) <= 10
        and len(rows) <= _MOST_ROWS
        and len(set(map(len, rows))) == 1
    ):
        body = r" \\ ".join(
            " & ".join(f"{{{e.code}}}" if e.code[0] == "[" else e.code for e in row)
            for row in entries
        )
        return [Piece(rf"\begin{{bmatrix}} {body} \end{{bmatrix}}", width)]
    listed = ["["]
    for row in rows:
        listed += [token for entry in row for token in (*entry, ",")][:-1] + [";"]
    return _pieces(iter([*listed[:-1], "]"]), widest)
