import random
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
from support.reference_model import ReferenceModel
from support.small_models import FOUR_LINES, generate_lines, predict_next_words, train_model

from lmstudio.api.boards import blackboard
from lmstudio.core.blackboard import transitions
from lmstudio.core.blackboard.builder import build_board
from lmstudio.core.blackboard.interpolation_board import on_triangle_drag, project_weights
from lmstudio.core.notation.renderers import render_text


def test_backoff_board_matches_reference_values():
    board = blackboard("back-off")
    assert get_card_text(board, "working").splitlines() == [
        "p_B(water | boy) = α(boy) · p_d(water)",
        "α(boy) = (1 − p_d(ate | boy) − p_d(drank | boy)) ÷ (1 − p_d(ate) − p_d(drank))"
        " = (1 − (2 − ½) ÷ 3 − (1 − ½) ÷ 3) ÷ (1 − (4 − ½) ÷ 24 − (2 − ½) ÷ 24) = 8/19",
        "p_d(water) = (2 − ½) ÷ 24 = 1/16",
        "p_B(water | boy) = 8/19 · 1/16 = 1/38 ≈ 0.02632",
    ]
    assert get_card_text(board, "sentence").endswith("p(sentence) = 5/12 · 1/38 · 3/4 = 5/608")
    assert "24 = 18 words + 6 ends" in get_card_text(board, "counts")
    assert "moves 1/3 from" in render_text(board.cards["mass"].heading)
    assert sum(bar.probability.value for bar in board.cards["mass"].content.bars) == 1


def test_backoff_board_labels_unknown_word_as_class():
    board = blackboard("back-off", sentence="boy zorblax")
    assert "any unknown word" in get_card_text(board, "working")
    assert "any unknown word" in get_card_text(board, "sentence")
    assert "unknown" not in get_card_text(blackboard("back-off"), "sentence")


def test_backoff_board_without_discount_gives_zero_to_unseen_ngram():
    board = blackboard("back-off", discount=0)
    assert get_card_text(board, "working").startswith(
        "p_ML(water | boy) = c(boy water) ÷ C(boy) = 0 ÷ 3 = 0\n"
    )
    assert get_card_text(board, "sentence").endswith("1/2 · 0 · 1 = 0")
    assert get_card_text(blackboard("back-off", discount=0, sentence="boy ate"), "working").endswith(
        "= 2/3 ≈ 0.6667"
    )


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("seed", range(4))
def test_backoff_board_matches_oracle(order, seed):
    lines, (sentence,) = generate_lines(seed, 8, 6, 5), generate_lines(seed + 9, 1, 8)
    lines += ["<unk> w0"] * (seed == 3)
    discount = Fraction(random.Random(seed).randint(1, 19), 20)
    oracle, words = ReferenceModel(lines, order, "absolute", "backoff"), [*sentence.split(), "</s>"]
    oracle.compute_discount = lambda order, count: discount
    mapped_words = ["<s>", *(word if word in oracle.words else "<unk>" for word in words)]
    for position in range(len(words)):
        settings = {"order": order, "discount": discount, "position": position}
        board = blackboard("back-off", text="\n".join(lines), sentence=sentence, **settings)
        context = tuple(mapped_words[max(position + 2 - order, 0) : position + 1])
        bars = {bar.word: bar.probability.value for bar in board.cards["mass"].content.bars}
        assert bars == pytest.approx(
            {w: oracle.compute_probability(w, context) for w in oracle.words}, rel=1e-14
        )
        assert sum(bars.values()) == Fraction(1)
        assert board.focus_quantity.value == bars[mapped_words[position + 1]]
        assert check_all_derivations(board) > 5


def test_backoff_board_matches_trained_model():
    board = blackboard("back-off", text="\n".join(FOUR_LINES), sentence="a b d", order=3, position=2)
    expected = predict_next_words(train_model(FOUR_LINES, 3, "absolute", discount=0.5, form="backoff"), "a b")
    assert {bar.word: bar.probability.value for bar in board.cards["mass"].content.bars} == pytest.approx(
        expected
    )
    assert all(part in get_card_text(board, "working") for part in ("= 2/3\n", "= 45/76\n", "= 1/76 ≈"))


def test_backoff_board_gives_reserved_unigram_mass_to_unknown_word():
    lines = get_card_text(blackboard("back-off", sentence="boy zebra"), "working").splitlines()
    assert lines[2] == "p_B(<unk>) = 1 − Σ_w p_d(w) = 1 − (24 − 10 · ½) ÷ 24 = 5/24"


def test_backoff_board_puts_long_sum_on_separate_line():
    board = blackboard("back-off", text="\n".join(f"a w{n:02}" for n in range(30)), sentence="a a")
    reserved_mass_line = get_card_text(board, "working").splitlines()[1]
    assert reserved_mass_line.startswith("left over(a) = 1 − p_d(w00 | a) − p_d(w01 | a)")
    assert reserved_mass_line.endswith("− ⋯ − (1 − ½) ÷ 30 = 1/2")


def test_selection_shows_derivation_and_highlights_source_text():
    board = blackboard("back-off")
    assert get_highlighted_text(board) == ["boy ate", "boy ate", "", "boy drank water", "water", ""]
    first = select_number(board, "p_d(boy | <s>)")
    assert (
        get_card_text(first, "mass")
        == "p_d(boy | <s>) = (c(<s> boy) − D) ÷ C(<s>) = (3 − ½) ÷ 6 = 5/12 ≈ 0.4167"
    )
    assert get_highlighted_text(first) == ["boy", "boy", "", "boy", "", ""]
    assert get_highlighted_text(select_number(first, "C(<s>)")) == ["boy", "boy", "girl", "boy", "dog", "dog"]
    assert get_highlighted_text(select_number(board, "c(ate)")) == ["ate", "ate", "ate", "", "", "ate"]
    assert build_board(board.setup, ["no such number"]).selection_path == ()


def test_board_text_uses_training_tokenizer():
    board = blackboard("back-off", text="😀 The boy ate.\r\n\r\nthe BOY ran", sentence="The boy", position=1)
    assert (board.focus_quantity.value, get_highlighted_text(board)) == (
        Fraction(3, 4),
        ["The boy", "", "the BOY"],
    )


def test_interpolation_board_matches_reference_value():
    line = get_card_text(blackboard("interpolation"), "working")
    assert line.splitlines()[0].endswith("= 0.6 · 1 ÷ 2 + 0.3 · 2 ÷ 4 + 0.1 · 2 ÷ 24 = 11/24 ≈ 0.4583")


def test_interpolation_board_does_not_normalize_weights():
    board = blackboard("interpolation", weights=["0.6", "1/3", "0,1"])
    assert board.focus_quantity.value == Fraction(3, 10) + Fraction(1, 6) + Fraction(1, 120)
    assert "= 31/30 ≠ 1" in get_card_text(board, "working")


def test_interpolation_board_shows_lost_mass_after_unseen_context():
    board = blackboard("interpolation", sentence="girl drank water")
    lines = get_card_text(board, "working").splitlines()
    assert lines[0].endswith("0.6 · 0 + 0.3 · 2 ÷ 2 + 0.1 · 2 ÷ 24 = 37/120 ≈ 0.3083")
    assert "= 0.3 + 0.1 = 2/5" in lines[1]
    assert "= 37/48" in lines[2]


def list_perplexities(board):
    return [number.value for number in list_numbers(board, "steps") if number.key.startswith("perplexity")]


def test_held_out_perplexity_and_em_step_match_exact_fractions():
    board = blackboard("interpolation", held_out="boy ate zebra", weights=["1/2", "1/4", "1/4"], steps=1)
    estimates = [
        [Fraction(1, 2), Fraction(1, 2), Fraction(1, 8)],
        [Fraction(2, 3), Fraction(2, 3), Fraction(1, 6)],
        [0, 0, Fraction(1, 4)],
    ]
    totals = [Fraction(a) / 2 + Fraction(b) / 4 + c / 4 for a, b, c in estimates]
    assert list_perplexities(board)[0] == pytest.approx(float(totals[0] * totals[1] * totals[2]) ** (-1 / 3))
    assert (
        select_number(board, "λ₁ step 1").focus_quantity.value
        == sum(Fraction(row[0]) / 2 / total for row, total in zip(estimates, totals, strict=True)) / 3
    )
    assert get_card_text(board, "working").count("÷") == 3
    assert "held_out" not in board.highlights
    assert "(1 unknown left out)" in board.cards["steps"].heading


@pytest.mark.parametrize("language", ["english", "hebrew"])
@pytest.mark.parametrize("name", ["interpolation", "domains"])
def test_weight_em_is_monotonic_and_reaches_grid_optimum(name, language):
    boards = [blackboard(name, language=language, steps=steps) for steps in (0, 1, 2, 3, 9, 80)]
    history = [list_perplexities(board)[min(board.setup.steps, 3)] for board in boards]
    best = list_perplexities(build_board(transitions.apply_grid_search(boards[0].setup)))[0]
    assert all(after < before for before, after in pairwise(history))
    assert best * 0.99 < history[-1] <= best * 1.0001 < history[0]
    assert min(map(check_all_derivations, boards[:3])) > 10


def test_interpolation_board_fits_weights_per_bucket():
    board = blackboard("interpolation", buckets=True, steps=10, sentence="girl drank water")
    *_, bucketed, pooled = list_perplexities(board)
    assert bucketed < pooled
    assert "never seen" in board.cards["working"].heading
    assert board.control_values["weights 0"] == "0.000"
    assert check_all_derivations(board) > 10


def test_zero_probability_gives_infinite_perplexity():
    board = blackboard("interpolation", weights=[1, 0, 0], steps=2)
    assert list_perplexities(board)[:3] == [float("inf")] * 3
    assert "∞" in get_card_text(board, "steps")


def test_triangle_drag_gives_normalized_weights():
    assert on_triangle_drag(*project_weights([0.6, 0.3, 0.1])).values["weights"] == ("0.6", "0.3", "0.1")
    for point in ((-1, -1), (2, 0.3), (0.337, 0.71), (0.5, 9)):
        weights = list(map(Fraction, on_triangle_drag(*point).values["weights"]))
        assert (sum(weights), min(weights) >= 0) == (1, True)


def test_domains_board_matches_reference_value():
    board = blackboard("domains", weight="0.8", position=2)
    assert get_card_text(board, "working").endswith("= 0.8 · 2 ÷ 15 + 0.2 · 2 ÷ 18 = 29/225 ≈ 0.1289")
    assert (get_highlighted_text(board), get_highlighted_text(board, "general")) == (
        ["has", "has", ""],
        ["has", "has", ""],
    )
