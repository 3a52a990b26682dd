"""The general formula of each board. A part has the color of its counterpart in the worked case."""

from lmstudio.core.notation.nodes import (
    FORMULA_SEPARATOR,
    SEEN_COLOR,
    UNSEEN_COLOR,
    Cases,
    Node,
    Quotient,
    Script,
    Styled,
    create_note,
    create_probability,
    join_nodes,
)

LOWER_ORDER_COLOR = 2
# The weights are numbered from the longest context.
WEIGHT_NAMES = tuple(Script("λ", index) for index in "123")


def _join_formulas(*formulas: Node) -> Node:
    """Return `formulas` on one line, which may break between them."""
    return join_nodes(FORMULA_SEPARATOR, formulas)


def _create_sum(index: str, *terms: Node) -> Node:
    return (Script("Σ", index), " ", *terms)


def _create_weighted_sum(*terms: tuple[Node, Node]) -> Node:
    return join_nodes(" + ", (Styled(join_nodes(" · ", term), color) for color, term in enumerate(terms)))


_P = create_probability("w", "h")
_DISCOUNTED = Styled(create_probability("w", "h", "d"), SEEN_COLOR)
_LOWER_ORDER = Styled(create_probability("w", "h′", "B"), LOWER_ORDER_COLOR)
_ALPHA = Styled("α(h)", UNSEEN_COLOR)
_COUNT, _TOTAL = (Styled(name, SEEN_COLOR) for name in ("c(h w)", "C(h)"))
_LAMBDA, _VOCABULARY_SIZE = (Styled(name, UNSEEN_COLOR) for name in ("λ", "|V|"))
_POSTERIOR = create_probability("x", "y")
_WORD_COUNT = "n(w, y)"

MAXIMUM_LIKELIHOOD = (create_probability("w", "h", "ML"), " = ", Quotient("c(h w)", "C(h)"))
ADD_ONE = (_P, " = ", Quotient((_COUNT, " + 1"), (_TOTAL, " + ", _VOCABULARY_SIZE)))
ADD_LAMBDA = (
    _P,
    " = ",
    Quotient((_COUNT, " + ", _LAMBDA), (_TOTAL, " + ", _LAMBDA, " · ", _VOCABULARY_SIZE)),
)
BACKOFF = _join_formulas(
    (
        create_probability("w", "h", "B"),
        " = ",
        Cases(
            (
                (_DISCOUNTED, create_note("if c(h w) > 0")),
                ((_ALPHA, " · ", _LOWER_ORDER), create_note("otherwise")),
            )
        ),
    ),
    (
        _ALPHA,
        " = ",
        Quotient(*(("1 − ", _create_sum("c(h w) > 0", term)) for term in (_DISCOUNTED, _LOWER_ORDER))),
    ),
)
KNESER_NEY = _join_formulas(
    (
        create_probability("w", "h", "KN"),
        " = ",
        Styled(Quotient("max(c(h w) − D, 0)", "C(h)"), SEEN_COLOR),
        " + ",
        Styled(Quotient("D · T(h •)", "C(h)"), UNSEEN_COLOR),
        " · ",
        Styled(create_probability("w", "h′", "KN"), LOWER_ORDER_COLOR),
    ),
    Styled(
        (create_probability("w", subscript="cont"), " = ", Quotient("T(• w)", "T(• •)")), LOWER_ORDER_COLOR
    ),
)
ONE_LAMBDA = (
    create_probability("w", "v"),
    " = ",
    _create_weighted_sum(
        ("λ", create_probability("w", "v", "ML")), ("(1 − λ)", create_probability("w", subscript="ML"))
    ),
)
INTERPOLATION = (
    create_probability("w", "u v"),
    " = ",
    _create_weighted_sum(
        *zip(
            WEIGHT_NAMES,
            (create_probability("w", context, "ML") for context in ("u v", "v", "")),
            strict=True,
        )
    ),
)
DOMAINS = (
    "p(w)",
    " = ",
    _create_weighted_sum(
        ("λ", create_probability("w", subscript="med")), ("(1 − λ)", create_probability("w", subscript="gen"))
    ),
)
_LIKELIHOOD = (
    Styled("p(y | x)", 0),
    " = ",
    Script("Π", "w"),
    " ",
    Script("p(w | x)", superscript=_WORD_COUNT),
)
_JOINT = ("p(x) ", Styled("p(y | x)", 0))
E_STEP = _join_formulas(
    _LIKELIHOOD,
    ("p(y)", " = ", _create_sum("x", *_JOINT)),
    (Styled(_POSTERIOR, 0), " = ", Quotient(_JOINT, "p(y)")),
)
M_STEP = _join_formulas(
    ("p(x)", " = ", Quotient(_create_sum("y", _POSTERIOR), _create_sum("y", "1"))),
    (
        "p(w | x)",
        " = ",
        Quotient(
            _create_sum("y", _POSTERIOR, " ", _WORD_COUNT, " + λ"),
            _create_sum("y", _POSTERIOR, " n(y) + λ |V|"),
        ),
    ),
)
