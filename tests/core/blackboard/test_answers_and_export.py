import random
import re
from dataclasses import fields, replace
from fractions import Fraction

import pytest
from PIL import Image
from support.board_assertions import get_card_text, list_numbers

import lmstudio
from lmstudio.api.boards import blackboard, load_setup_text
from lmstudio.api.projects import open_project, save_project
from lmstudio.core.blackboard import transitions
from lmstudio.core.blackboard.builder import as_exercise, build_board_or_error
from lmstudio.core.blackboard.examples import EXAMPLES, restore_boards
from lmstudio.core.blackboard.number_parsing import is_correct_answer
from lmstudio.core.blackboard.setups import BACKOFF_METHODS, BoardViewState
from lmstudio.core.errors import LmstudioError
from lmstudio.core.notation.renderers import format_number
from lmstudio.core.project import Project

BOARD_NAMES = list(EXAMPLES["english"])


@pytest.mark.parametrize(
    ("answer", "correct", "incorrect"),
    [
        (
            Fraction(8, 19),
            ["8/19", " 16 / 38 ", "0.42", ".421", "0,4211", "42.1%", "4.21e-1"],
            ["0.4", "3/7", "0.43", "421/1000"],
        ),
        (
            Fraction(1, 38),
            ["0.026", "0.0263", "0.5/19"],
            ["0.03", "0", "0.027", "-0.026", "", "1/0", "1e999", "x"],
        ),
        (Fraction(2, 3), ["0.67", "0.666", "0.667", "⅔"], ["0.66", "0.668", "0.7", "1"]),
        (Fraction(1, 2), ["0.5", "½", "50%"], ["0.51", "5"]),
        (0, ["0", "0/3", "0.00"], ["0.001"]),
        (0.93127, ["0.93", "0.931", "149/160"], ["0.9", "14/15"]),
    ],
)
def test_is_correct_answer_accepts_exact_and_rounded_values(answer, correct, incorrect):
    assert [text for text in correct + incorrect if is_correct_answer(text, answer)] == correct


def test_as_exercise_hides_answers_until_solved():
    board = blackboard("back-off")
    assert not re.search(r"8/19|1/38|1/16|5/608|0\.026", repr(as_exercise(board, {})))
    assert "1/3" not in str(as_exercise(board, {}).cards["mass"].heading)
    lines = get_card_text(
        as_exercise(board, {"α(boy)": "0.42", "p_d(water)": "1/12"}), "working"
    ).splitlines()
    assert lines[2:] == ["p_d(water) = ?", "p_B(water | boy) = 8/19 · ? = ?"]
    assert lines[1] == get_card_text(board, "working").splitlines()[1] and "24" in lines[1]
    assert "24" not in get_card_text(as_exercise(board, {}), "working")


def test_em_exercise_hides_only_current_step():
    for steps, hidden_card, visible_card in ((2, "documents", "parameters"), (3, "parameters", "documents")):
        board = blackboard("em", steps=steps, hide_answers=True)
        assert (list_numbers(board, hidden_card), "?" in get_card_text(board, visible_card)) == ([], False)


def test_number_formatting_handles_float_underflow():
    assert format_number(Fraction(3, 10**400)) == "3.000×10⁻⁴⁰⁰"


@pytest.mark.parametrize("name", BOARD_NAMES)
def test_board_exports_to_png_latex_and_html(name, tmp_path):
    board = blackboard(name, language="hebrew")
    for suffix in ("png", "tex", "html"):
        lmstudio.export(board, tmp_path / f"board.{suffix}")
    with Image.open(tmp_path / "board.png") as image:
        assert len(image.getcolors(1 << 24)) > 100
    latex = (tmp_path / "board.tex").read_text("utf-8")
    assert (latex.count("{"), "lualatex" in latex, r"\frac" in latex) == (latex.count("}"), True, True)
    assert re.sub("[ -~\nא-ת“”]", "", latex) == ""
    assert 'dir="rtl"' in (tmp_path / "board.html").read_text("utf-8")


def test_board_export_has_values_and_escapes_user_text(tmp_path):
    lmstudio.export(blackboard(), tmp_path / "plain.tex")
    assert r"\frac{8}{19} \cdot \frac{1}{16} = \frac{1}{38}" in (tmp_path / "plain.tex").read_text("utf-8")
    board = blackboard(text="$ a_b <script>x</script> 50% 你好\n[x] #", sentence="$ a_b 50% 你好")
    for suffix in ("svg", "tex", "html"):
        lmstudio.export(board, tmp_path / f"odd.{suffix}")
    assert r"\$ a\_b" in (tmp_path / "odd.tex").read_text("utf-8")
    assert not re.search("<script|</s>", (tmp_path / "odd.html").read_text("utf-8") + board._repr_html_())


def test_boards_round_trip_through_project(tmp_path):
    boards = {"shown": BoardViewState("em", "hebrew", True), **EXAMPLES["hebrew"]}
    boards["em"] = replace(boards["em"], start=(1, 0), steps=7)
    save_project(Project(boards=boards), tmp_path / "lecture.lmproject")
    assert open_project(tmp_path / "lecture.lmproject").boards == boards
    assert restore_boards({"shown": BoardViewState("other"), "em": 3}) == (
        BoardViewState(),
        EXAMPLES["english"],
    )


def test_board_loads_corpus_excerpt():
    em, back_off = (EXAMPLES["english"][name] for name in ("em", "back-off"))
    for setup in (em, back_off):
        for texts in ([setup.text], setup.text.split("\n")):
            assert load_setup_text(replace(setup, text=""), lmstudio.from_texts(texts))[0].text == setup.text
    for name, value in (("back-off", Fraction(1, 38)), ("interpolation", Fraction(11, 24))):
        assert blackboard(name, lmstudio.from_texts([back_off.text])).focus_quantity.value == value
    large_corpus = lmstudio.from_texts([f"Subject{n % 3} is here. " * 30 for n in range(50)])
    assert load_setup_text(back_off, large_corpus)[1] == "Took the first 75 sentences"
    for name in set(BOARD_NAMES) - {"hidden-topic"}:
        assert "subject0" in blackboard(name, large_corpus).setup.text


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("chalk", {}, "must be one of back-off"),
        ("back-off", {"discount": "half"}, "from 0 to 1, not 'half'"),
        ("back-off", {"text": "a " * 601}, "limit of 600 words"),
        ("back-off", {"text": " "}, "training text is empty"),
        ("back-off", {"order": 9}, "cannot take order=9"),
        ("interpolation", {"weights": [0.5, 0.5]}, "cannot take weights"),
        ("em", {"text": "a\n" * 31}, "30 documents"),
        ("em", {"order": 3}, "has no `order`"),
        ("hidden-topic", {"table": []}, "cannot take table"),
    ],
)
def test_blackboard_rejects_invalid_settings(name, settings, message):
    with pytest.raises(LmstudioError, match=message):
        blackboard(name, **settings)


@pytest.mark.parametrize("name", BOARD_NAMES)
def test_build_board_or_error_handles_random_input(name):
    rng, example = random.Random(1), EXAMPLES["english"][name]
    texts = ["", " ", "a", "a a\na", "<unk>\n<unk> a", "</s>", "a </s> <s> b", "שלום, a!", "a " * 39]
    numbers = ["", "0", "1", "1.0", "1/3", "-1", "x", "1e-9"]
    setup_transitions = [
        transitions.step_forward,
        transitions.step_back,
        transitions.restart,
        transitions.toggle_buckets,
        transitions.sample_batch,
        transitions.run_m_step,
        transitions.sample_word,
        transitions.toggle_matrix,
    ]
    setup, success_count = example, 0
    for _ in range(80):
        field = rng.choice(fields(setup)).name
        if field == "weights":
            setup = replace(setup, weights=tuple(rng.choices(numbers[:5], k=3)))
        elif field == "method":
            setup = replace(setup, method=rng.choice(BACKOFF_METHODS))
        elif field == "table":
            rows = [(word, *rng.choices(numbers, k=2)) for word in ["", *rng.sample(["a", "b", "", "A"], 2)]]
            setup = replace(setup, table=tuple(rows))
        elif isinstance(getattr(setup, field), str):
            choices = numbers if field in ("discount", "weight", "lambda_") else texts
            setup = replace(setup, **{field: rng.choice([*choices, getattr(example, field)])})
        else:
            setup = rng.choice(setup_transitions)(setup) or setup
        board = build_board_or_error(setup, (), None)
        keys = [number.key for number in list_numbers(board) if number.key]
        selected_board = build_board_or_error(setup, rng.sample(keys, min(len(keys), 1)), {}, True, 1)
        assert (
            set(
                selected_board.get_layout(False).get_card_names()
                + selected_board.get_layout(True).get_card_names()
            )
            <= selected_board.cards.keys()
        )
        success_count += "problem" not in board.cards
    assert success_count > 20
