"""Formulas that are written once, as they read, and shown as text, MathML or LaTeX.

``_`` and ``^`` start a subscript or a superscript, braces group, and quotes hold words.
"""

import re
import unicodedata
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

_WORDS = ("exp", "inf", "log", "max", "min", "sup", "tr")
_TOKEN = re.compile(rf'"[^"]*"|{"|".join(_WORDS)}|\d+(?:\.\d+)?(?:e[-+]\d+)?|\S')
_SYMBOLS = {
    "Σ": r"\sum", "∫": r"\int", "≤": r"\le", "≥": r"\ge", "∈": r"\in", "∞": r"\infty",
    "‖": r"\Vert", "·": r"\cdot", "−": "-", "′": "'", "*": r"\ast", "λ": r"\lambda",
    "⪰": r"\succeq", "×": r"\times", "∂": r"\partial", "φ": r"\varphi", "ε": r"\varepsilon",
    **{letter: "\\" + unicodedata.name(letter).split()[-1].lower() for letter in "γδημνξτψ"},
}  # fmt: skip
_RESERVED = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "\n": "\n\n",
}  # fmt: skip


class Equations(NamedTuple):
    """Formulas, one to a line."""

    lines: list[str]

    def text(self) -> str:
        """Indented."""
        return "\n".join("    " + as_plain(line) for line in self.lines)

    def html(self) -> str:
        """In MathML, which every notebook and browser typesets without a script."""
        rows = (_mathml(iter(_TOKEN.findall(line))) for line in self.lines)
        opening = '<div style="padding:0.3em 2em;overflow:auto hidden"><math displaystyle="true">'
        return "".join(f"{opening}{row}</math></div>" for row in rows)

    def latex(self) -> str:
        """As displayed equations. They need amsmath."""
        rows = (" ".join(map(_latex_token, _TOKEN.findall(line))) for line in self.lines)
        return "\\begin{align*}\n& " + " \\\\\n& ".join(rows) + "\n\\end{align*}"


def quoted(text: str) -> str:
    """Users' text, as it may stand in a formula."""
    return text if re.fullmatch("[A-Za-z]", text) else '"' + text.replace('"', "'") + '"'


def as_plain(formula: str) -> str:
    """A formula as text, with brackets in place of braces where any are needed."""
    formula = re.sub(r'\{"(\w+)"\}', r'"\1"', formula)
    pieces = formula.split('"')
    for k in range(0, len(pieces), 2):
        bare = re.sub(r"\{([^\W_]+|\S)\}", r"\1", pieces[k].replace("^*", "*"))
        pieces[k] = bare.translate(str.maketrans("{}", "()"))
    return "".join(pieces)


def as_latex(text: str) -> str:
    """Users' text stays text."""
    symbols = {symbol: f"${name}$" for symbol, name in _SYMBOLS.items() if not symbol.isascii()}
    return text.translate(str.maketrans(symbols | _RESERVED))


def _latex_token(token: str) -> str:
    if token.startswith('"'):
        return rf"\text{{ {as_latex(token[1:-1])} }}"
    if token in _WORDS:
        return rf"\operatorname{{{token}}}" if token == "tr" else "\\" + token
    return _SYMBOLS.get(token, token.replace("e", r"\mathrm{e}") if token[0].isdigit() else token)


def _mathml(tokens: Iterator[str]) -> str:
    """Read up to the closing brace, or to the end."""
    items: list[str] = []
    for token in tokens:
        if token == "}":
            break
        if token in ("_", "^"):
            tag = "msub" if token == "_" else "msup"
            items[-1] = f"<{tag}>{items[-1]}{_mathml_item(next(tokens), tokens)}</{tag}>"
        else:
            items.append(_mathml_item(token, tokens))
    return f"<mrow>{''.join(items)}</mrow>"


def _mathml_item(token: str, tokens: Iterator[str]) -> str:
    if token == "{":
        return _mathml(tokens)
    if token.startswith('"'):
        return f'<mtext style="padding:0 0.25em">{escape(token[1:-1])}</mtext>'
    if token in _WORDS:
        return f'<mo lspace="0.17em" rspace="0.17em" movablelimits="false">{token}</mo>'
    if token == "Σ":
        return '<mo largeop="false">∑</mo>'
    if token in "()[]‖|/′*":
        return f'<mo stretchy="false" lspace="0" rspace="0">{token}</mo>'
    tag = "mn" if token[0].isdigit() else "mi" if token.isalpha() else "mo"
    return f"<{tag}>{escape(token)}</{tag}>"
