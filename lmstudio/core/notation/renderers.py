"""Render notation as plain text, HTML or LaTeX.

Plain text is for the terminal, the clipboard and screen readers. The HTML needs no script or special font,
and is for notebooks and printing. The LaTeX requires amsmath.
"""

import re
from collections.abc import Sequence
from html import escape

from lmstudio.core.notation import nodes
from lmstudio.core.notation.nodes import ColorRole, Node, Value, expand_number, format_decimal

_SUPERSCRIPTS = str.maketrans("−0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
_RIGHT_TO_LEFT_PHRASE = re.compile("\u2067((?:\u2066[^\u2069]*\u2069|[^\u2069])*)\u2069")

_LATEX_SYMBOLS = {
    "−": "-",
    "×": r"\times ",
    "·": r"\cdot ",
    "÷": r"\div ",
    "≈": r"\approx ",
    "≠": r"\neq ",
    "∞": r"\infty ",
    "⋯": r"\cdots ",
    "Σ": r"\sum ",
    "α": r"\alpha ",
    "γ": r"\gamma ",
    "λ": r"\lambda ",
    "θ": r"\theta ",
    "½": r"\tfrac{1}{2}",
    "¼": r"\tfrac{1}{4}",
    "¾": r"\tfrac{3}{4}",
    "◆": r"\diamond\ ",
    "Π": r"\prod ",
    "∈": r"\in ",
    "•": r"\bullet ",
    "′": "'",
    "↓": r"\downarrow ",
    **{subscript: f"_{digit}" for digit, subscript in enumerate("₀₁₂₃₄₅₆₇₈₉")},
}
_LATEX_MATH_ESCAPES = str.maketrans(_LATEX_SYMBOLS | {"|": r"\mid ", ",": "{,}", "%": r"\%"})
_LATEX_TEXT_ESCAPES = str.maketrans(
    {symbol: f"${code.strip()}$" for symbol, code in _LATEX_SYMBOLS.items()}
    | {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
)

_HTML_COLORS: dict[ColorRole, str] = {
    "muted": "#78828f",
    "line": "#aab1bb",
    0: "#1f86c4",
    1: "#c75f0a",
    2: "#009e73",
    3: "#b85a92",
}
_FRACTION_STYLE = (
    "display:inline-flex;flex-direction:column;vertical-align:middle;text-align:center;margin:0 .15em"
)
_CASES_STYLE = (
    "display:inline-block;vertical-align:middle;border-left:1px solid;border-radius:.5em;padding-left:.5em"
)
_BLANK_STYLE = (
    "display:inline-block;width:3em;height:1.9em;vertical-align:middle;border:1px solid;border-radius:4px"
)


def is_right_to_left(words: Sequence[str]) -> bool:
    """Return whether any of `words` contains a right-to-left character."""
    return re.search(RIGHT_TO_LEFT, "".join(words)) is not None


def format_phrase(words: Sequence[str]) -> str:
    """Join `words`, in a bidi isolate if they are right-to-left, so that a formula keeps its order.

    Left-to-right words in such a phrase are isolated too; otherwise `</s>` would be displayed as `<s/>`.
    """
    if not is_right_to_left(words):
        return " ".join(words)
    inner = " ".join(word if is_right_to_left([word]) else f"\u2066{word}\u2069" for word in words)
    return f"\u2067{inner}\u2069"


def quote_phrase(words: Sequence[str]) -> str:
    return f"“{format_phrase(words)}”"


def format_number(value: Value) -> str:
    """Format `value` as plain text with four significant digits."""
    return render_text(format_decimal(value))


def render_text(node: Node) -> str:
    """Render `node` as plain text."""
    match node:
        case str():
            return node
        case tuple():
            return "".join(map(render_text, node))
        case nodes.Link(is_button=True):
            return ""
        case nodes.Prose(text):
            return text
        case nodes.UserWords(words):
            return format_phrase(words)
        case nodes.Script(base, subscript, superscript):
            subscript_text = (
                subscript.translate(_SUBSCRIPTS) if subscript.isdigit() or not subscript else f"_{subscript}"
            )
            return render_text(base) + subscript_text + superscript.translate(_SUPERSCRIPTS)
        case nodes.Quotient(numerator, denominator):
            return f"{_render_text_operand(numerator)} ÷ {_render_text_operand(denominator)}"
        case nodes.Bracket(inner):
            return f"({render_text(inner)})"
        case nodes.Cases(case_rows):
            return "; ".join(render_text((value, " ", condition)) for value, condition in case_rows)
        case nodes.Styled(inner) | nodes.Link(inner) | nodes.Chip(inner):
            return render_text(inner)
        case nodes.Number():
            return render_text(expand_number(node, stacked=False))
        case nodes.Blank():
            return "?"
        case nodes.Spacer():
            return "   "
        case nodes.Stack(lines, indent=indent):
            rows = (row for line in lines for row in render_text(line).splitlines())
            return "\n".join(" " * round(2 * indent) + row for row in rows)
        case nodes.Grid(rows):
            return "\n".join("   ".join(filter(None, map(render_text, row))) for row in rows)
    return ""


def _render_text_operand(node: Node) -> str:
    """Render `node` as plain text, in parentheses if it contains an operator."""
    text = render_text(node)
    return f"({text})" if re.search(" [-−+×·÷] |[0-9]/[0-9]", text) else text


def escape_latex(text: str) -> str:
    """Escape `text` for LaTeX's text mode.

    LaTeX ignores bidi isolates, so each word of a right-to-left phrase gets its own box, in display order.
    """

    def reorder_phrase(match: re.Match[str]) -> str:
        return " ".join(rf"\mbox{{{word}}}" for word in reversed(match[1].split(" ")))

    escaped = _RIGHT_TO_LEFT_PHRASE.sub(reorder_phrase, text.translate(_LATEX_TEXT_ESCAPES))
    return re.sub("[\u2066-\u2069]", "", escaped)


def render_latex(node: Node) -> str:
    """Render `node` as a LaTeX formula, without math delimiters."""
    return re.sub(" +", " ", _render_latex_node(node, True)).strip()


def _render_latex_node(node: Node, stacked: bool) -> str:
    match node:
        case " " | "  ":
            return r"\ " if node == " " else r"\quad "
        case nodes.FORMULA_SEPARATOR:
            return r"\qquad "
        case str():
            return re.sub(r" ?[A-Za-z]{2,}[A-Za-z ',-]*|.", _render_latex_match, node)
        case tuple():
            return "".join(_render_latex_node(part, stacked) for part in node)
        case nodes.Link(is_button=True):
            return ""
        case nodes.Prose(text):
            return rf"\text{{{escape_latex(text)}}}"
        case nodes.UserWords(words):
            return rf"\text{{{escape_latex(format_phrase(words))}}}"
        case nodes.Script(base, subscript, superscript):
            scripts = (
                f"{symbol}{{{_render_latex_node(text, False)}}}"
                for symbol, text in (("_", subscript), ("^", superscript))
                if text
            )
            return _render_latex_node(base, stacked) + "".join(scripts)
        case nodes.Quotient(numerator, denominator):
            top, bottom = _render_latex_node(numerator, False), _render_latex_node(denominator, False)
            return rf"\frac{{{top}}}{{{bottom}}}"
        case nodes.Bracket(inner):
            return rf"\left({_render_latex_node(inner, stacked)}\right)"
        case nodes.Styled(inner) | nodes.Link(inner) | nodes.Chip(inner):
            return _render_latex_node(inner, stacked)
        case nodes.Number():
            return _render_latex_node(expand_number(node, stacked), stacked)
        case nodes.Cases(case_rows):
            cases = (" & ".join(_render_latex_node(part, False) for part in row) for row in case_rows)
            return r"\begin{cases}" + r" \\ ".join(cases) + r"\end{cases}"
        case nodes.Blank():
            return r"\boxed{\phantom{000}}"
        case nodes.Spacer():
            return r"\qquad "
        case nodes.Grid(rows, align, rules, titles=titles):
            title_row = "".join(
                rf" & \multicolumn{{{last - first + 1}}}{{r}}{{{_render_latex_node(title, False)}}}"
                for first, last, title in titles
            )
            lines = (
                r"\hline " * (index in rules) + " & ".join(_render_latex_node(cell, False) for cell in row)
                for index, row in enumerate(rows)
            )
            return (
                f"\\begin{{array}}{{{align}}}\n"
                + " \\\\\n".join([*[title_row] * bool(title_row), *lines])
                + "\n\\end{array}"
            )
    return ""


def _render_latex_match(match: re.Match[str]) -> str:
    return rf"\text{{{match[0]}}}" if len(match[0]) > 1 else match[0].translate(_LATEX_MATH_ESCAPES)


def render_html(node: Node) -> str:
    """Render `node` as a self-contained HTML element."""
    style = "font-family:Cambria,'DejaVu Serif',serif;line-height:1.35;white-space:pre-wrap"
    return f'<div dir="ltr" style="{style}">{_render_html_node(node, True)}</div>'


def _render_html_node(node: Node, stacked: bool) -> str:
    match node:
        case str():
            return escape(node)
        case tuple():
            return "".join(_render_html_node(part, stacked) for part in node)
        case nodes.Link(is_button=True):
            return ""
        case nodes.Prose(text):
            return _create_element("span", "font-family:system-ui,sans-serif", escape(text))
        case nodes.UserWords(words):
            return escape(format_phrase(words))
        case nodes.Script(base, subscript, superscript):
            scripts = (
                f"<{tag}>{escape(text)}</{tag}>"
                for tag, text in (("sub", subscript), ("sup", superscript))
                if text
            )
            return _render_html_node(base, stacked) + "".join(scripts)
        case nodes.Quotient(numerator, denominator):
            denominator_html = _create_element(
                "span", "border-top:1px solid", _render_html_node(denominator, False)
            )
            return _create_element(
                "span",
                _FRACTION_STYLE,
                f"<span>{_render_html_node(numerator, False)}</span>{denominator_html}",
            )
        case nodes.Bracket(inner):
            return f"({_render_html_node(inner, stacked)})"
        case nodes.Styled(inner, color, bold, size):
            style = (
                f"color:{_HTML_COLORS.get(color, 'inherit')};font-size:{size}em" + ";font-weight:600" * bold
            )
            return _create_element("span", style, _render_html_node(inner, stacked))
        case nodes.Link(inner) | nodes.Chip(inner):
            return _render_html_node(inner, stacked)
        case nodes.Number():
            return _render_html_node(expand_number(node, stacked), stacked)
        case nodes.Cases(case_rows):
            cases = (_render_html_node((value, "   ", condition), False) for value, condition in case_rows)
            return _create_element("span", _CASES_STYLE, "<br>".join(cases))
        case nodes.Blank():
            return _create_element("span", _BLANK_STYLE, "")
        case nodes.Spacer():
            return "&emsp;&emsp;"
        case nodes.Stack(lines, gap, border_color, indent):
            css_color = _HTML_COLORS.get(border_color, "currentColor")
            border = f";border:1px solid {css_color};border-radius:6px;padding:0 .6em"
            rows = (
                _create_element("div", f"margin:{gap}em 0", _render_html_node(line, stacked))
                for line in lines
            )
            return _create_element(
                "div", f"margin-left:{indent}em" + border * (border_color != ""), "".join(rows)
            )
        case nodes.Grid():
            return _create_element("table", "border-collapse:collapse", "".join(_render_html_rows(node)))
    return ""


def _render_html_rows(grid: nodes.Grid) -> list[str]:
    cell_styles = [
        f"padding:.15em .5em;text-align:{'left' if alignment == 'l' else 'right'}" for alignment in grid.align
    ]
    titles = (
        f'<td colspan="{last - first + 1}" style="{cell_styles[last]}">{_render_html_node(title, False)}</td>'
        for first, last, title in grid.titles
    )
    return [f"<tr><td></td>{''.join(titles)}</tr>"] * bool(grid.titles) + [
        _create_element(
            "tr",
            f"border-top:1px solid {_HTML_COLORS['line']}" * (index in grid.rules),
            "".join(
                _create_element("td", cell_style, _render_html_node(cell, False))
                for cell_style, cell in zip(cell_styles, row, strict=False)
            ),
        )
        for index, row in enumerate(grid.rows)
    ]


def _create_element(name: str, style: str, inner: str) -> str:
    return f'<{name} style="{style}">{inner}</{name}>'
