import random

import polars as pl
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from support.coded_survey import CODEBOOK, build_survey
from support.driver import WindowDriver

import lmstudio
from lmstudio.core.coding.editing import refit_coding

TYPED_CODEBOOK = "\n".join(f"{name}: {description}" for name, description in CODEBOOK.items())
SURVEY, TRUE_CODES = build_survey()


@pytest.fixture
def panel(app, tmp_path):
    """Return the panel with a survey and no coding."""
    SURVEY.write_csv(tmp_path / "survey.csv")
    app.drop(tmp_path / "survey.csv")
    app.window.activateWindow()
    return app.show_panel("codebook")


@pytest.fixture
def review(app, panel):
    """Return the Review view of a coding of the survey."""
    type_codebook(app, panel, TYPED_CODEBOOK)
    return panel.views.review


def type_codebook(app, panel, text):
    panel.start_page.editor.setPlainText(text)
    app.click("Code the texts")


def get_coding(app):
    return app.workspace.current("coding").value


def get_decisions(app):
    coding = get_coding(app)
    names = {code.id: code.name for code in coding.codes}
    return {entry.row: {names[code_id] for code_id in entry.code_ids} for entry in coding.decisions}


def press_keys(app, keys):
    """Send each character of `keys` to the window without waiting for jobs. A newline is Enter."""
    for key in keys:
        QTest.keyClick(QApplication.focusWidget() or app.window, Qt.Key.Key_Return if key == "\n" else key)


def decide_correctly(app, card, count):
    """Give the next `count` documents their true codes with the keys, and return them by row."""
    decisions = {}
    for _ in range(count):
        decisions[card.row] = TRUE_CODES[card.row]
        digits = [str(number) for number, name in enumerate(CODEBOOK, 1) if name in TRUE_CODES[card.row]]
        press_keys(app, ["0", *digits, "\n"])
    app.wait_until_idle()
    return decisions


def fill_code_dialog(name, description=""):
    def fill_and_accept(dialog):
        dialog.name.setText(name)
        dialog.description.setText(description)
        dialog.accept()
        fill_and_accept.error = dialog.notice.text()
        return dialog.result()

    return fill_and_accept


def test_typed_codebook_gives_library_result_with_unchecked_shares(app, panel, review, tmp_path):
    expected = lmstudio.apply_codebook(tmp_path / "survey.csv", CODEBOOK)
    assert get_coding(app).shares == expected.shares
    assert [review.codes.list.item(index).text() for index in range(4)] == [*CODEBOOK, "Other"]
    assert "Unchecked" in review.codes.heading.text() and "unchecked" in review.accuracy.text()
    assert review.document.text.toPlainText() == SURVEY["answer"][int(expected.review_rows[0])]
    assert panel.status.startswith("150 answers coded")
    assert app.window.sidebar.get_selected_item().kind == "coding"
    assert "should give better codes" in panel.editor.encoder_notice.text()


@pytest.mark.parametrize(
    ("text", "message"), [(" \n", "codebook is empty"), ("Price\nprice", "'price' twice"), ("a;b", "'a;b'")]
)
def test_invalid_codebook_shows_error_and_keeps_text(app, panel, text, message):
    type_codebook(app, panel, text)
    assert message in panel.editor.notice.text()
    assert panel.start_page.isVisible() and panel.start_page.editor.toPlainText() == text


def test_dropped_tables_are_recognized(app, tmp_path):
    SURVEY.write_csv(survey_path := tmp_path / "survey.csv")
    pl.DataFrame({"code": list(CODEBOOK), "description": list(CODEBOOK.values())}).write_csv(
        codebook_path := tmp_path / "codes.csv"
    )
    app.drop(codebook_path)
    assert "Open a corpus first" in app.window.notice.text() and not app.workspace.items()
    app.drop(codebook_path, survey_path)
    assert [item.kind for item in app.workspace.items()] == ["corpus", "coding"]
    ids = get_coding(app).corpus.documents["id"]
    (reviewed_path := tmp_path / "reviewed.csv").write_text(f"id,codes\n{ids[3]},Price;Screen\n{ids[5]},\n")
    app.queue_answers("As a review")
    app.drop(reviewed_path)
    assert get_decisions(app) == {3: {"Price", "Screen"}, 5: set()}
    reviewed_path.write_text(f"id,codes\n{ids[3]},Weight\n")
    app.queue_answers("As a review")
    app.drop(reviewed_path)
    assert "'Weight'" in app.show_panel("codebook").editor.notice.text()


def test_topics_become_codes(app, panel):
    corpus = app.workspace.current("corpus")
    clustering = lmstudio.cluster(corpus.value, 3)
    app.workspace.add("clustering", "Topics", clustering, extras={"corpus": corpus.id})
    app.click("Start from topics")
    assert [code.name for code in get_coding(app).codes] == [topic.name for topic in clustering.topics]
    assert app.workspace.current("clustering").value is clustering


def test_keys_decide_without_waiting_and_queue_does_not_jump(app, review):
    for _ in range(5):
        expected_texts = [label.text() for label in review.next_labels]
        press_keys(app, "\n")
        assert review.document.text.toPlainText() == expected_texts[0]
        displayed = [label.text() for label in review.next_labels], review.document.chips.get_selected_ids()
        app.wait_until_idle()
        assert displayed[0][:2] == expected_texts[1:]
        assert displayed == (
            [label.text() for label in review.next_labels],
            review.document.chips.get_selected_ids(),
        )


def test_model_learns_every_decision_of_a_burst(app, review):
    initial_scores = get_coding(app).scores
    expected = decide_correctly(app, review.document, 12)
    assert len(expected) == 12 and get_decisions(app) == expected
    assert get_coding(app).scores == pytest.approx(refit_coding(get_coding(app)).scores, abs=1e-2)
    assert get_coding(app).scores != pytest.approx(initial_scores, abs=1e-2)


def test_undo_back_and_skip(app, review):
    first_row, second_row = decide_correctly(app, review.document, 2)
    app.trigger("Undo Decision")
    assert review.document.row == second_row and list(get_decisions(app)) == [first_row]
    app.click("Back")
    assert review.document.row == first_row
    press_keys(app, "0123\n")
    assert get_decisions(app) == {first_row: set(CODEBOOK)} and review.document.row == second_row
    app.click("Skip")
    assert get_coding(app).review_rows[-1] == second_row != review.document.row


def test_highlights_and_arithmetic(app, panel, review):
    review.codes.list.setCurrentRow(0)
    app.trigger("List the Code's Documents")
    card = panel.views.documents.document
    text = card.text.toPlainText()
    words = " ".join(
        text[span.start : span.end] for span in card.text.highlights if span.tooltip_text == "Battery"
    )
    assert "battery" in words or "charging" in words
    app.click("Why these codes ▸")
    *terms, total, _ = (cell.replace("−", "-") for cell in card.arithmetic.frame["1"])
    assert sum(map(float, terms)) == pytest.approx(float(total), abs=0.05) and float(total) > 0


def test_correction_in_documents_view_keeps_rows(app, panel, review):
    review.codes.list.setCurrentRow(1)
    app.trigger("List the Code's Documents")
    view = panel.views.documents
    rows = view.table.frame["row"].to_list()
    assert sorted(rows) == get_coding(app).assignments[:, 1].nonzero()[0].tolist()
    press_keys(app, "0\n")
    app.wait_until_idle()
    assert view.table.frame["row"].to_list() == rows and view.document.row == rows[1]
    assert view.table.frame["codes", "decided_by"].row(0) == ("Other", "review")


def test_decisions_survive_codebook_edits(app, panel, review):
    expected = decide_correctly(app, review.document, 8)
    review.codes.list.setCurrentRow(0)
    app.queue_answers(duplicate := fill_code_dialog("price"), fill_code_dialog("Power", "battery, charging"))
    app.trigger("Edit the Code…")
    assert "'price' twice" in duplicate.error
    app.trigger("Edit the Code…")
    review.codes.list.setCurrentRow(2)
    app.queue_answers("Price")
    app.trigger("Merge Codes…")
    app.queue_answers(fill_code_dialog("Delivery", "courier"))
    app.trigger("Add a Code…", wait=False)
    # This decision is made while the code is being added.
    expected[review.document.row] = set()
    press_keys(app, "0\n")
    app.wait_until_idle()
    new_names = {"Battery": "Power", "Price": "Price", "Screen": "Price"}
    assert [code.name for code in get_coding(app).codes] == ["Power", "Price", "Delivery"]
    assert get_decisions(app) == {row: {new_names[name] for name in names} for row, names in expected.items()}


def test_decisions_survive_save_and_crash(app, review, tmp_path, qtbot):
    expected = decide_correctly(app, review.document, 2)
    expected[review.document.row] = {"Price"}
    press_keys(app, "02\n")
    app.queue_answers(path := tmp_path / "work.lmproject")
    app.trigger("Save Project As…")
    other = WindowDriver(tmp_path)
    other.drop(path)
    assert get_decisions(other) == expected
    other.close()
    app.window.activateWindow()
    app.wait_until_idle()
    expected |= decide_correctly(app, review.document, 1)
    qtbot.waitUntil(lambda: not app.window.recovery._is_urgent)
    app.wait_until_idle()
    app.window.recovery._lock.unlock()
    other = WindowDriver(app.directory)
    other.queue_answers("Recover")
    other.window.start([])
    other.wait_until_idle()
    panel = other.show_panel("codebook")
    assert get_decisions(other) == expected and not panel.advice.text()
    assert panel.views.review.document.row == review.document.row
    other.close()


def test_recurring_theme_in_other_becomes_code(app, review):
    suggestion = review.codes.suggestions[0]
    assert not any(TRUE_CODES[row] for row in suggestion.rows)
    app.queue_answers(True)
    review.codes.accept_suggestion(0)
    app.wait_until_idle()
    assert get_coding(app).codes[3].name == suggestion.name
    assert get_coding(app).assignments[list(suggestion.rows), 3].mean() > 0.7


def test_audit_is_blind_and_corrects_shares(app, review):
    expected_rows, card = get_coding(app).audit_rows[:50].tolist(), review.document
    app.click("Check 50 at random")
    for _ in range(3):
        assert not (card.chips.get_selected_ids() or card.text.highlights or card.explain_button.isVisible())
        assert not review.can_skip() and "Perhaps" not in card.hint.text()
        decide_correctly(app, card, 1)
    decide_correctly(app, card, 47)
    assert not review.is_auditing
    assert [(entry.row, entry.is_audit) for entry in get_coding(app).decisions] == [
        (row, True) for row in expected_rows
    ]
    assert review.accuracy.text().startswith("On a random sample of 50 answers")
    assert "Unchecked" not in review.codes.heading.text()
    assert review.audit_button.text() == "Check 20 more at random"


def test_single_code_with_two_digit_keys(app, panel):
    panel.start_page.form.set_values({"single_code": True})
    type_codebook(app, panel, "\n".join([TYPED_CODEBOOK, *(f"Theme {letter}" for letter in "BCDEFGHJK")]))
    row = panel.views.review.document.row
    press_keys(app, "02" + "12" + "00" + "\n")
    assert get_decisions(app) == {row: {"Theme K"}}


def test_suggested_code_is_visible_among_many(app, panel):
    type_codebook(
        app, panel, "\n".join([*(f"Unrelated theme {number}" for number in range(40)), TYPED_CODEBOOK])
    )
    chips = panel.views.review.document.chips
    chips.set_selection([43])
    assert chips.chips[-1].pos().isNull()


def test_random_input_on_a_coding_raises_no_error(app, review):
    rng, panel = random.Random(0), app.show_panel("codebook")
    app.dialogs.ask = app.dialogs.choose = lambda *question: rng.choice(list(question[-1]))
    app.dialogs.run = lambda dialog: fill_code_dialog(rng.choice(("Ink", "מנוע", "Price", "")))(dialog)
    actions = [
        *app.shell.menus.get_menu("Codebook").actions(),
        *map(app.get_action, ["Codebook: Review"] * 6),
    ]
    actions += app.shell.menus.get_menu("Edit").actions()[:2] * 3
    for _ in range(40):
        review.codes.list.setCurrentRow(rng.randrange(4))
        press_keys(app, rng.choices("0123\n\n", k=2))
        app.shell.menus.update_enabled()
        rng.choice(
            [*actions, *(app.get_action(f"Codebook: {name}") for name in ("Documents", "Compare"))]
        ).trigger()
        app.wait_until_idle() if rng.random() < 0.2 else QApplication.processEvents()
    app.wait_until_idle()
    get_coding(app).validate()
    assert panel.views.view_model.coding is get_coding(app)


def test_comparison_report_and_rows_are_exported(app, panel, review, tmp_path):
    (row,) = decide_correctly(app, review.document, 1)
    app.click("Compare")
    assert (
        panel.views.compare.comparison.column == "region" and panel.views.compare.drilldown.excerpts.excerpts
    )
    app.click("Add to report")
    app.click("Fit")
    assert panel.views.convergence.has_plot
    app.queue_answers(tmp_path / "report.html", tmp_path / "rows.csv")
    app.trigger("Export the Report on the Codes…")
    app.trigger("Export the Rows with Their Codes…")
    assert "North" in (tmp_path / "report.html").read_text("utf-8")
    table = pl.read_csv(tmp_path / "rows.csv")
    assert table["decided_by"].index_of("review") == row
    assert table["Price"].to_list() == get_coding(app).assignments[:, 1].astype(int).tolist()


def test_coding_is_applied_to_another_file(app, panel, review, tmp_path):
    expected, first_item = decide_correctly(app, review.document, 3), app.workspace.current("coding")
    build_survey(40, seed=1)[0].write_csv(path := tmp_path / "february.csv")
    app.queue_answers([path])
    app.trigger("Apply the Codes to Other Files…")
    assert get_coding(app).codes == first_item.value.codes and len(get_coding(app).inherited_decisions) == 3
    assert panel.status.startswith("40 answers coded")
    app.workspace.set_current(first_item.extras["corpus"])
    assert get_decisions(app) == expected


def test_changed_corpus_is_coded_again_with_decisions(app, panel, review):
    expected, corpus = decide_correctly(app, review.document, 3), app.workspace.current("corpus")
    is_retained = [row in expected or row < 100 for row in range(SURVEY.height)]
    app.workspace.update(corpus.id, value=corpus.value.filter_documents(pl.Series(is_retained).to_numpy()))
    app.wait_until_idle()
    app.click("Code again")
    assert len(get_coding(app).text_indices) == sum(is_retained) and not panel.advice.text()
    assert list(get_decisions(app).values()) == list(expected.values())


def test_request_from_topics_panel_adds_codes_with_examples(app, panel):
    corpus = app.workspace.current("corpus")
    for row, name in enumerate(("Ink", "Motor")):
        app.queue_answers(True)
        app.shell.go_to("codebook", corpus.id, new_code=name, example_ids=[corpus.value.documents["id"][row]])
        app.wait_until_idle()
        assert name in get_decisions(app)[row]
    assert [code.name for code in get_coding(app).codes] == ["Ink", "Motor"]
