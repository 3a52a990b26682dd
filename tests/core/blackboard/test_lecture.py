"""The smoothers, formulas and sampling of the boards, and the presentation of a lecture."""

import re
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import pytest
from support.board_assertions import check_all_derivations, get_card_text

import lmstudio
from lmstudio.api.boards import blackboard
from lmstudio.charts.board_charts import create_card_layout
from lmstudio.charts.typeset.draw_commands import Rectangle, TextRun
from lmstudio.core.blackboard.backoff_board import sample_next_word
from lmstudio.core.blackboard.builder import build_board_or_error
from lmstudio.core.blackboard.examples import EXAMPLES
from lmstudio.core.blackboard.guided_tour import create_guided_tour
from lmstudio.core.blackboard.lecture import Presentation
from lmstudio.core.blackboard.setups import BACKOFF_METHODS
from lmstudio.core.blackboard.smoothers import create_smoother
from lmstudio.core.notation.renderers import render_text

BACKOFF = EXAMPLES["english"]["back-off"]


def render_commands(board, card):
    return create_card_layout(board.cards[card].content, lambda text, *_: 0.5 * len(text))(20, 12).render()


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("back-off", {"method": "add-one", "sentence": "boy ate"}, "3/14"),
        ("back-off", {"method": "add-one"}, "1/14"),
        ("back-off", {"method": "add-lambda", "lambda_": 1}, "1/14"),
        ("back-off", {"method": "add-lambda", "lambda_": "1/2"}, "1/17"),
        ("back-off", {"method": "kneser-ney", "sentence": "boy ate"}, "9/16"),
        ("back-off", {"method": "kneser-ney"}, "1/48"),
        ("one-lambda", {}, "1/24"),
        ("interpolation", {"weights": [0.6, 0.3, 0.1]}, "11/24"),
    ],
)
def test_board_shows_worked_value_as_fraction(name, settings, expected):
    board = blackboard(name, **settings)
    assert board.focus_quantity.value == Fraction(expected)
    assert f"= {expected} " in get_card_text(board, "working")
    assert check_all_derivations(board) > 3


def test_weights_are_numbered_from_longest_context():
    working = get_card_text(blackboard("interpolation"), "working")
    assert "λ₁ · p_ML(apple | boy ate) + λ₂ · p_ML(apple | ate) + λ₃ · p_ML(apple) = 0.6 · " in working


@pytest.mark.parametrize("method", BACKOFF_METHODS)
@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_smoother_sums_to_one_after_every_context(method, order):
    model = create_smoother(replace(BACKOFF, method=method, order=order, discount="3/4"))
    contexts = [context for context in model.counts.spans if len(context) == order - 1]
    for context in [*contexts, ("bone",) * (order - 1)]:
        assert sum(model.get_probability(word, context).value for word in model.counts.vocabulary) == 1


def test_sampled_words_follow_model_distribution():
    setup = replace(BACKOFF, discount="0")
    first_words = Counter(sample_next_word(replace(setup, seed=seed)).sentence for seed in range(600))
    assert first_words == pytest.approx({"boy": 300, "dog": 200, "girl": 100}, abs=40)
    for _ in range(4):
        setup = sample_next_word(setup)
    board = build_board_or_error(setup, (), None)
    assert re.match(r"\w+ \w+ \w+ </s> +p\(sentence\)", get_card_text(board, "sentence"))
    assert sample_next_word(setup).draws == 1


@pytest.mark.parametrize("name", EXAMPLES["english"])
def test_general_formula_precedes_worked_case_and_exports(name, tmp_path):
    board = blackboard(name, formula=True)
    names = board.full_layout.get_card_names()
    assert names[names.index("formula") + 1] in ("working", "source", "document")
    lmstudio.export(board, tmp_path / "board.tex")
    assert re.sub("[ -~\n“”]", "", (tmp_path / "board.tex").read_text("utf-8")) == ""


@pytest.mark.parametrize("lambda_", [0, 1])
def test_em_title_shows_plotted_value(lambda_):
    for iteration in range(1, 5):
        card = blackboard("em", lambda_=lambda_, steps=2 * iteration).cards["curve"]
        name, value = card.heading.rsplit(" ", 1)
        assert float(value.replace("−", "-")) == pytest.approx(card.content.visited_points[-1][1], abs=1e-4)
        assert name.startswith("Penalized") == bool(lambda_)


def test_infinite_perplexity_is_drawn_as_label():
    commands = render_commands(blackboard("domains", weight=1), "curve")
    assert "↑ ∞" in [command.text for command in commands if isinstance(command, TextRun)]
    assert not any(isinstance(command, Rectangle) for command in commands)


def test_bucket_labels_do_not_overlap():
    commands = render_commands(blackboard("interpolation", buckets=True, steps=0), "triangle")
    labels = [command for command in commands if isinstance(command, TextRun) and command.bold]
    assert len(labels) == len({round(label.y / 0.8) for label in labels}) == 4


def test_singular_counts_have_singular_nouns():
    assert "2 = 1 word + 1 end" in get_card_text(blackboard(text="a"), "counts")


def test_hebrew_factors_are_labeled_and_latex_is_in_display_order(tmp_path):
    board = blackboard(language="hebrew", position=2)
    assert "</s> 3/4 · מים 1/40 · הילד 5/12 = 1/128" in get_card_text(board, "sentence")
    lmstudio.export(board, tmp_path / "board.tex")
    assert r"\mbox{\textless{}/s\textgreater{}} \mbox{מים}" in (tmp_path / "board.tex").read_text("utf-8")


def test_unrevealed_result_is_absent_from_every_card():
    board = build_board_or_error(BACKOFF, (), None, True, 2)
    text = " ".join(render_text(card.content) for card in board.cards.values())
    assert "8/19" in text and not re.search("1/38|1/16|608", text)


@pytest.mark.parametrize("language", EXAMPLES)
def test_guided_tour_steps_forward_and_back_through_same_states(language):
    states = [Presentation(create_guided_tour(language)).open_slide(0)]
    while (state := states[-1].step_forward()) != states[-1]:
        states.append(state)
    assert {state.slide.setup.name for state in states} == set(EXAMPLES[language])
    assert [state.step_back() for state in states] == [states[0], *states[:-1]]
    assert all(
        "problem" not in build_board_or_error(slide.setup, (), None).cards for slide in states[0].slides
    )


def test_typed_text_carries_over_to_slides_with_same_text():
    presentation = Presentation(create_guided_tour("english"))
    edited = presentation.replace_slide(replace(presentation.slide, setup=replace(BACKOFF, text="a b")))
    names = {slide.setup.name for slide in edited.slides if getattr(slide.setup, "text", "") == "a b"}
    assert names == {"back-off", "one-lambda", "interpolation"}
