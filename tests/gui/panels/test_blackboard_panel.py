from fractions import Fraction

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from support.board_assertions import get_card_text, is_scrollable
from support.small_models import FOUR_LINES, create_corpus

from lmstudio.core.blackboard.examples import EXAMPLES
from lmstudio.core.blackboard.setups import EditTarget

LEFT_BUTTON = Qt.MouseButton.LeftButton


@pytest.fixture
def panel(app):
    app.window.activateWindow()
    return app.show_panel("blackboard")


def get_visible_text(panel, card):
    assert panel.view.canvas_cards[card].isVisible()
    return panel.view.canvas_cards[card].canvas.accessibleDescription()


def click_region(app, panel, card, label_or_target):
    canvas = panel.view.canvas_cards[card].canvas
    region = next(region for region in canvas.hit_regions if label_or_target in (region.label, region.target))
    QTest.mouseClick(canvas.viewport(), LEFT_BUTTON, pos=canvas.get_region_rect(region).center().toPoint())
    app.wait_until_idle()


def press_keys(app, *keys):
    for key in keys:
        for keystroke in key if isinstance(key, str) else [key]:
            QTest.keyClick(app.window.focusWidget(), keystroke)
        app.wait_until_idle()


def get_highlighted_words(panel):
    return [
        selection.cursor.selectedText()
        for selection in panel.view.text_cards["text"].editor.extraSelections()
    ]


def test_panel_opens_example_without_modifying_project(app, panel):
    assert "= 5/608" in get_visible_text(panel, "sentence")
    assert get_highlighted_words(panel) == ["boy ate", "boy ate", "boy drank", "water", "water"]
    app.click("Interpolation")
    assert "= 11/24" in get_visible_text(panel, "working")
    app.click("EM")
    assert "= 11/10368" in get_visible_text(panel, "source")
    assert not app.workspace.has_unsaved_changes


def test_board_updates_on_typing_and_slider(app, panel):
    editor, controls = panel.view.text_cards["text"].editor, panel.toolbar.controls
    for value in range(11, 16):
        controls.discount_slider.setValue(value)
    app.wait_until_idle()
    assert (controls.discount_edit.text(), panel.view.board.focus_quantity.value) == (
        "3/4",
        Fraction(1, 2) / Fraction(39, 48) * Fraction(5, 96),
    )
    app.click("Maximum likelihood")
    assert (panel.view.board.focus_quantity.value, controls.discount_slider.value()) == (0, 0)
    editor.setFocus()
    press_keys(app, "boy water", Qt.Key.Key_Return)
    assert panel.view.board.focus_quantity.value == Fraction(1, 4)
    app.trigger("Type on the Board")
    press_keys(app, "girl ate", Qt.Key.Key_Return)
    assert get_visible_text(panel, "sentence").startswith("girl ate </s>")


def test_stale_board_ignores_edit_request(app, panel):
    app.get_action("EM Board").trigger()
    panel.view.edit_primary_field()
    app.wait_until_idle()
    assert panel.view.board.setup.name == "em" and panel.view.inline_editor.line_edit.isHidden()


def test_invalid_input_shows_error_until_corrected(app, panel):
    panel.toolbar.controls.discount_edit.setFocus()
    press_keys(app, Qt.Key.Key_End, "x")
    assert "must be a fraction or a decimal" in get_visible_text(panel, "problem")
    press_keys(app, Qt.Key.Key_Backspace)
    assert "= 8/19" in get_visible_text(panel, "working")


def test_click_extends_selection_and_escape_shortens_it(app, panel):
    click_region(app, panel, "sentence", "p_d(</s> | water)")
    assert "= 3/4" in get_visible_text(panel, "mass")
    click_region(app, panel, "mass", "c(water </s>)")
    assert (len(panel.view.board.selection_path), get_highlighted_words(panel)) == (2, ["water", "water"])
    press_keys(app, Qt.Key.Key_Escape, Qt.Key.Key_Escape)
    click_region(app, panel, "mass", "girl")
    assert "p_B(girl | boy) = 8/19 · 1/48" in get_visible_text(panel, "working")


def test_keyboard_selects_numbers(app, panel):
    panel.view.canvas_cards["working"].canvas.setFocus(Qt.FocusReason.TabFocusReason)
    press_keys(app, Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Return)
    assert panel.view.board.selection_path == ("C(boy)",)


def test_exercise_checks_answers_and_resets_on_change(app, panel):
    app.click("Hide answers")
    assert "8/19" not in get_visible_text(panel, "working")
    click_region(app, panel, "working", "α(boy)")
    press_keys(app, "1/3", Qt.Key.Key_Return)
    assert panel.status.startswith("1/3 is not right")
    press_keys(app, Qt.Key.Key_Return, "0.42", Qt.Key.Key_Return)
    assert (panel.status[:6], "= 8/19" in get_visible_text(panel, "working")) == ("Right.", True)
    press_keys(app, "1/16", Qt.Key.Key_Return, "1/38", Qt.Key.Key_Return)
    assert "?" not in get_visible_text(panel, "working")
    panel.toolbar.controls.discount_slider.setValue(5)
    app.wait_until_idle()
    assert get_visible_text(panel, "working").count("?") == 5


def test_weights_update_on_drag_and_em_step(app, panel):
    app.click("Interpolation")
    canvas, editors = panel.view.canvas_cards["triangle"].canvas, panel.toolbar.controls.weight_edits
    area = canvas.get_region_rect(canvas.hit_regions[0]).toRect()
    QTest.mousePress(canvas.viewport(), LEFT_BUTTON, pos=area.center())
    app.wait_until_idle()
    assert [float(editor.text()) for editor in editors] == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
    QTest.mouseMove(canvas.viewport(), area.bottomLeft() + QPoint(-3, 3))
    QTest.mouseRelease(canvas.viewport(), LEFT_BUTTON)
    app.wait_until_idle()
    assert [editor.text() for editor in editors] == ["0", "0", "1"]
    app.click("Grid's best")
    best = [float(editor.text()) for editor in editors]
    app.click("EM step")
    assert [float(editor.text()) for editor in editors] == pytest.approx(best, abs=0.03)
    assert "EM step 1" in get_visible_text(panel, "steps")
    app.click("By bucket")
    assert "all, by bucket" in get_visible_text(panel, "steps")


def test_hidden_topic_board_supports_editing_and_sampling(app, panel):
    app.click("Hidden topic")
    click_region(app, panel, "model", EditTarget("table", (0, 1)))
    press_keys(app, "2/5", Qt.Key.Key_Return)
    assert get_visible_text(panel, "bayes").startswith("p(y) = 1/2 · 3/200 + 1/2 · 1/200 = 1/100")
    for button in ("Clear", "Draw a topic", "Draw its words", "Draw 20"):
        app.click(button)
    assert len(get_visible_text(panel, "drawn").splitlines()) == 21


def test_em_board_supports_stepping_reassignment_and_play(app, panel, qtbot):
    app.click("EM")
    assert not app.get_action("E Step").isEnabled()
    app.click("M step")
    assert panel.view.board.active_card == "parameters"
    app.trigger("Back to the Start")
    click_region(app, panel, "documents", "move")
    assert panel.setup.start == (1, 1, 0, 1, 0, 1)
    panel.play_timer.setInterval(1)
    app.click("Play ▸", wait=False)
    qtbot.waitUntil(lambda: not panel.play_timer.isActive(), timeout=30000)
    app.wait_until_idle()
    plot = panel.view.board.cards["curve"].content
    assert plot.visited_points == plot.curve
    click_region(app, panel, "documents", EditTarget("text"))
    press_keys(app, Qt.Key.Key_Return, "net net", Qt.Key.Key_Escape)
    assert "p(net | x)" in get_visible_text(panel, "parameters")


def test_text_replacement_is_undoable(app, panel):
    app.workspace.add("corpus", "four", create_corpus(FOUR_LINES))
    app.trigger("Take the Text from the Corpus")
    editor = panel.view.text_cards["text"].editor
    assert editor.toPlainText().split("\n") == FOUR_LINES
    app.trigger("Examples in Hebrew")
    assert "α(הילד)" in get_card_text(panel.view.board, "working")
    app.workspace.undo_stack.undo()
    assert editor.toPlainText().split("\n") == FOUR_LINES


def test_panel_state_round_trips_through_project(app, panel, tmp_path):
    app.click("EM")
    app.click("M step")
    app.click("Hide answers")
    app.queue_answers(tmp_path / "lecture.lmproject")
    app.trigger("Save Project")
    app.trigger("New Project")
    assert panel.setup == EXAMPLES["english"]["back-off"]
    app.drop(tmp_path / "lecture.lmproject")
    app.show_panel("blackboard")
    assert (
        panel.setup.steps,
        "?" in get_visible_text(panel, "parameters"),
        app.workspace.has_unsaved_changes,
    ) == (3, True, False)


def test_export_actions_write_board(app, panel, tmp_path):
    entries = {
        "svg": "the Board as a Picture",
        "tex": "the Board as LaTeX",
        "solutions.html": "the Exercise's Solutions",
    }
    for suffix, entry in entries.items():
        app.queue_answers(tmp_path / f"board.{suffix}")
        app.trigger(f"Export {entry}…")
        assert "608" in (tmp_path / f"board.{suffix}").read_text("utf-8")


def measure_font_sizes(app, panel):
    """Return the font size of each visible canvas, by board name and card name."""
    sizes = {}
    for name in EXAMPLES["english"]:
        panel.show_board(name)
        app.wait_until_idle()
        sizes |= {
            (name, key): card.canvas.em for key, card in panel.view.canvas_cards.items() if card.isVisible()
        }
    return sizes


def test_method_controls_show_each_smoother_and_formula(app, panel):
    combo = panel.toolbar.controls.method_combo
    combo.setFocus()
    for expected in ("= 1/14", "= 1/41", "= 1/48"):
        press_keys(app, Qt.Key.Key_Down)
        assert expected in get_visible_text(panel, "working")
    app.click("Formula")
    assert "p_cont(w)" in get_visible_text(panel, "formula")
    app.click("Matrix")
    assert "<s>   3   0   0   0   1" in get_visible_text(panel, "matrix")
    app.click("Draw a word")
    assert panel.setup.draws == 1 and panel.view.canvas_cards["mass"].heading.text().startswith("Drew")


def test_typed_text_carries_over_between_ngram_boards(app, panel):
    panel.view.text_cards["text"].editor.setFocus()
    press_keys(app, "boy water", Qt.Key.Key_Return)
    for name, expected in (("interpolation", True), ("one-lambda", True), ("domains", False), ("em", False)):
        panel.show_board(name)
        assert panel.setup.text.startswith("boy water\n") == expected


def test_guided_tour_reveals_lines_and_preserves_user_boards(app):
    app.window.activateWindow()
    app.click("Take the tour in Hebrew")
    panel = app.window.pages.panels["blackboard"]
    press_keys(app, Qt.Key.Key_PageDown)
    assert (panel.lecture.presentation.index, get_visible_text(panel, "working")) == (1, "")
    press_keys(app, Qt.Key.Key_PageDown)
    assert "= 1/2" in get_visible_text(panel, "working")
    press_keys(app, Qt.Key.Key_PageUp, Qt.Key.Key_PageUp)
    assert panel.lecture.presentation.index == 0
    panel.toolbar.controls.discount_slider.setValue(3)
    press_keys(app, Qt.Key.Key_Escape)
    assert (panel.setup, app.workspace.has_unsaved_changes) == (EXAMPLES["english"]["back-off"], False)
    press_keys(app, Qt.Key.Key_PageDown)
    assert panel.setup.position == 2


def test_prepared_lecture_round_trips_through_project(app, panel, tmp_path):
    def move_up_and_rename(dialog):
        dialog.move_slide(-1)
        dialog.slide_list.currentItem().setText("<b>First</b>")
        return True

    app.queue_answers(True, move_up_and_rename, tmp_path / "lecture.lmproject")
    app.trigger("Add the Board to the Lecture…")
    app.click("EM")
    app.trigger("Add the Board to the Lecture…")
    app.trigger("Save Project")
    app.trigger("New Project")
    app.drop(tmp_path / "lecture.lmproject")
    app.trigger("Present the Lecture")
    assert [slide.title for slide in panel.lecture.slides] == ["<b>First</b>", "Back-off"]
    assert (panel.setup.name, panel.lecture.title_label.text()[1:-1]) == ("em", "<b>First</b>")


def test_create_homework_writes_sheets_with_user_wording(app, panel, tmp_path):
    def fill_dialog(dialog):
        dialog.form.set_values({"variants": 2, "title": "Week 3"})
        dialog.questions_edit.setPlainText("\nNow smooth it.")
        return True

    app.queue_answers(fill_dialog, tmp_path / "homework")
    app.trigger("Create Homework…")
    sheets = [path.read_text("utf-8") for path in (tmp_path / "homework" / "sheets").iterdir()]
    assert [("Week 3" in sheet, "Now smooth it." in sheet) for sheet in sheets] == [(True, True)] * 2


@pytest.mark.parametrize("language", ["English", "Hebrew"])
def test_zoom_enlarges_formulas_without_clipping(app, panel, language):
    app.trigger(f"Examples in {language}")
    unzoomed_sizes = measure_font_sizes(app, panel)
    panel.show_board("back-off")
    app.window.zoom.set_percent(150)
    app.wait_until_idle()
    assert not panel.view.canvas_cards["mass"].isVisible()
    ratios = {key: size / unzoomed_sizes[key] for key, size in measure_font_sizes(app, panel).items()}
    assert {key for key, ratio in ratios.items() if ratio < 1} == set() and ratios["back-off", "working"] > 1
    for name in EXAMPLES["english"]:
        panel.show_board(name)
        app.wait_until_idle()
        clipped_cards = [
            key
            for key, card in panel.view.canvas_cards.items()
            if card.isVisible() and is_scrollable(card.canvas)
        ]
        assert (set(clipped_cards) - {"drawn"}, panel.size()) == (set(), panel.parentWidget().size())
    assert panel.view.canvas_cards["curve"].isVisible()
    panel.show_board("back-off")
    app.click("More cards")
    assert panel.view.canvas_cards["mass"].isVisible()
    app.window.zoom.set_percent(100)
