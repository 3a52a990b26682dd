from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import pytest
from support.board_assertions import (
    check_all_derivations,
    get_card_text,
    get_highlighted_text,
    list_numbers,
    select_number,
)
from support.small_models import generate_lines

from lmstudio.api.boards import blackboard
from lmstudio.core.blackboard import transitions
from lmstudio.core.blackboard.builder import build_board
from lmstudio.core.blackboard.generative_model import parse_mixture, sample_documents, set_topic_count
from lmstudio.core.blackboard.setups import EditTarget


def format_card_values(board, card, stride=2):
    return " ".join(
        str(number.value)
        for number in list({number.key: number for number in list_numbers(board, card)}.values())[::stride]
    )


@pytest.mark.parametrize("language", ["english", "hebrew"])
@pytest.mark.parametrize(
    ("lambda_", "words", "posteriors", "likelihoods"),
    [
        (0, "1/4 1/6 1/6 1/6 1/12 1/6", "9/11 3/4 2/3 2/11 1/4 1/3", "−42.1298 −39.1983 −35.6714 −35.0342"),
        (1, "2/9 1/6 1/6 1/6 1/9 1/6", "8/11 2/3 3/5 3/11 1/3 2/5", "−42.3902 −41.6811 −40.2952 −38.9072"),
    ],
)
def test_em_board_matches_reference_values(language, lambda_, words, posteriors, likelihoods):
    boards = [blackboard("em", language=language, lambda_=lambda_, steps=steps) for steps in (2, 4, 6, 8)]
    assert (format_card_values(boards[0], "parameters"), format_card_values(boards[0], "documents")) == (
        "1/2 " + words,
        posteriors,
    )
    assert all(posterior in get_card_text(boards[0], "documents") for posterior in posteriors.split())
    curve_cards = [board.cards["curve"] for board in boards]
    labels = [card.content.x_label if lambda_ else card.heading for card in curve_cards]
    assert [label.split()[-1].rstrip(")") for label in labels] == likelihoods.split()


def test_em_board_derives_e_step():
    assert get_card_text(blackboard("em"), "source").splitlines() == [
        "p(x₁) p(y₁ | x₁) = 1/2 · (1/4)² · 1/6 · 1/6 = 1/1152",
        "p(x₂) p(y₁ | x₂) = 1/2 · (1/6)² · 1/12 · 1/6 = 1/5184",
        "p(y₁) = 1/1152 + 1/5184 = 11/10368",
        "p(x₁ | y₁) = 1/1152 ÷ 11/10368 = 9/11 ≈ 0.8182",
    ]


def test_em_board_derives_m_step():
    first = blackboard("em", steps=1, lambda_=1)
    assert get_card_text(first, "source").endswith("= (3 + 1) ÷ (12 + 1 · 6) = 2/9 ≈ 0.2222")
    assert get_highlighted_text(first) == ["ball      ball", "", "ball", "", "", ""]
    second = get_card_text(blackboard("em", steps=3), "source").splitlines()
    assert second[0] == "n(ball, x₁) = 2 · 9/11 + 3/4 + 2/3 + 1/3 = 149/44"


@pytest.mark.parametrize("seed", range(6))
def test_em_board_is_monotonic_and_arithmetically_correct(seed):
    settings = {
        "text": "\n".join(generate_lines(seed, 2 + seed, 7, 6)),
        "topics": 2 + seed % 3,
        "lambda_": ["0", "1/2"][seed % 2],
    }
    boards = [blackboard("em", steps=steps, **settings) for steps in (1, 2, 3, 4, 9, 60)]
    curve = [y for _, y in boards[-1].cards["curve"].content.curve]
    assert len(curve) >= 30
    assert all(after >= before - 1e-9 for before, after in pairwise(curve))
    assert min(map(check_all_derivations, boards)) > 3


def test_em_board_switches_to_floats_in_late_iterations():
    late = blackboard("em", steps=20)
    assert all(isinstance(number.value, float) for number in list_numbers(late, "documents", "parameters"))
    assert "/" not in get_card_text(late, "parameters")


def test_initialize_worst_reaches_lower_optimum_and_plots_best():
    good = blackboard("em").cards["curve"].content
    bad = build_board(transitions.initialize_worst(blackboard("em").setup)).cards["curve"].content
    assert bad.curve[-1][1] < good.curve[-1][1] - 3
    assert (good.reference_line, bad.reference_line[0]) == (None, pytest.approx(good.curve[-1][1], abs=1e-3))


def test_em_board_suggests_smoothing_at_zero_fixed_point():
    assert "Raise λ" in blackboard("em", text="a b\na c\nb d").cards["documents"].heading
    assert "Raise λ" not in blackboard("em", text="a b\na c\nb d", lambda_=1).cards["documents"].heading


def test_em_board_keeps_empty_topic_empty():
    board = blackboard("em", start=[0] * 6, steps=4)
    assert format_card_values(board, "documents") == "1 1 1 1 1 1"
    assert check_all_derivations(board) > 3


def test_hidden_topic_board_applies_bayes_rule():
    board = blackboard("hidden-topic", document="Ball goal vote zebra")
    assert "p(y | x₁) = 1/2 · 3/10 · 1/10 = 3/200" in get_card_text(board, "document")
    assert "No topic has “zebra”" in get_card_text(board, "document")
    lines = get_card_text(board, "bayes").splitlines()
    assert lines[0] == "p(y) = 3/5 · 3/200 + 2/5 · 1/200 = 11/1000"
    assert lines[1].endswith("= 9/11 ≈ 0.8182")
    assert check_all_derivations(board) > 20
    impossible = blackboard("hidden-topic", table=[["", 0.5, 0.5], ["a", 1, 0], ["b", 0, 1]], document="a b")
    assert "p(y) = 0" in get_card_text(impossible, "bayes")


def test_hidden_topic_board_recovers_parameters():
    board = blackboard("hidden-topic", draws=400, length=8)
    expected = [Fraction(cell) for row in board.setup.table for cell in row[1:]]
    for tag in ("with labels", "by EM"):
        actual = [number.value for number in list_numbers(board, "learned") if number.key.endswith(tag)]
        assert actual == pytest.approx(expected, abs=0.05)
    labels, documents = sample_documents(board.setup, parse_mixture(board.setup))
    ball_count = sum(
        token.word == "ball"
        for line, x in zip(documents.lines, labels, strict=True)
        for token in line
        if x == 0
    )
    selected_board = select_number(board, "p(ball | x₁) with labels")
    assert (selected_board.focus_quantity.value, len(selected_board.highlights["drawn"])) == (
        Fraction(ball_count, 8 * labels.count(0)),
        ball_count,
    )


def test_hidden_topic_board_samples_topic_before_words():
    empty = transitions.restart(blackboard("hidden-topic").setup)
    topic, words = (
        build_board(transitions.step_forward(empty)),
        build_board(transitions.step_forward(transitions.step_forward(empty))),
    )
    assert get_card_text(topic, "drawn").endswith("now draw its words")
    assert get_card_text(words, "drawn").split()[:2] == get_card_text(topic, "drawn").split()[:2]
    assert get_card_text(build_board(transitions.sample_batch(words.setup)), "drawn").endswith(
        get_card_text(words, "drawn")
    )


def test_parse_mixture_normalizes_edited_table():
    setup = EditTarget("table", (1, 1)).apply_text(blackboard("hidden-topic").setup, "1.5")
    assert "does not sum to 1" in get_card_text(build_board(setup), "model")
    assert parse_mixture(setup).word_probabilities[0][0].value == Fraction(3, 4)
    setup = set_topic_count(
        EditTarget("table", (2, 0)).apply_text(EditTarget("table", (5, 0)).apply_text(setup, "Net"), ""), 3
    )
    setup.validate()
    assert parse_mixture(setup).words == ["ball", "vote", "law", "net"]
    assert check_all_derivations(build_board(replace(setup, draws=7))) > 20
