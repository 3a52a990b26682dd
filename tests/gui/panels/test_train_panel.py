"""Tests of the Train panel, driven through the GUI."""

import gc
import json
import re
import weakref
from pathlib import Path

import polars as pl
import pytest
from PySide6.QtWidgets import QLineEdit
from support.small_models import create_corpus, generate_lines

import lmstudio


@pytest.mark.parametrize("tokens", ["words", "whitespace"])
def test_train_table_matches_eval_for_arpa(app, command, tmp_path, tokens):
    arpa_path, text_path = tmp_path / "model.arpa", tmp_path / "test.txt"
    text_path.write_text("The Cat sat. A dog saw the zebra, and slept!", "utf-8")
    texts = ["The cat sat, and slept. A cat saw the Dog!"]
    lmstudio.export(lmstudio.train(lmstudio.from_texts(texts, tokens=tokens)), arpa_path)
    app.workspace.add("corpus", "test", lmstudio.read(text_path))
    app.workspace.add("corpus", "main", lmstudio.from_texts(texts))
    app.workspace.add("model", "imported", lmstudio.load_model(arpa_path))
    app.workspace.add("model", "trained", lmstudio.train(lmstudio.from_texts(texts)))
    panel = app.show_panel("train")
    panel.form.test.setCurrentText("test")
    app.wait_until_idle()
    expected = command("eval", arpa_path, text_path, "--json").json["perplexity_known"]
    assert panel.table.frame.filter(model="imported")["known"].item() == pytest.approx(expected)


LINES, HELD_OUT_LINES = (
    generate_lines(1, line_count=400, vocabulary_size=80),
    generate_lines(2, vocabulary_size=80),
)


@pytest.fixture
def panel(app):
    app.workspace.add("corpus", "held", create_corpus(HELD_OUT_LINES))
    app.workspace.add("corpus", "main", create_corpus(LINES))
    return app.show_panel("train")


def train_model(app, panel, method="Kneser-Ney", **fields):
    training_form = panel.form
    training_form.method.setCurrentText(method)
    for form in (training_form.general_form, training_form.method_forms[training_form.method.currentData()]):
        form.set_values(fields)
    app.click("Train")
    return app.workspace.current("model")


def create_dialog_filler(name, text):
    def fill_dialog(dialog):
        (field,) = (child for child in dialog.findChildren(QLineEdit) if child.accessibleName() == name)
        field.setText(text)
        return True

    return fill_dialog


def test_train_reports_held_out_perplexity(app, panel):
    item = train_model(app, panel, "Jelinek-Mercer")
    expected = lmstudio.plan(create_corpus(LINES), 3, "jelinek-mercer").evaluate(item.value)
    row = panel.table.frame.row(0, named=True)
    assert (row["model"], row["known"]) == ("Jelinek-Mercer trigram of main", expected.perplexity_known)
    assert "held back" in row["on"]
    assert f"{expected.perplexity_known:.1f}" in app.workspace.current("model").subtitle
    charts = panel.diagnostics
    assert all(chart.has_plot for chart in (charts.curves["search"], charts.lambdas, charts.discounts))


def test_union_perplexity_does_not_favor_small_vocabulary(app, panel):
    train_model(app, panel)
    train_model(app, panel, max_words=3)
    assert panel.table.shows_union
    assert panel.table.frame["union"].arg_min() == 0
    panel.form.test.setCurrentText("held")
    app.wait_until_idle()
    assert panel.table.frame["on"].to_list() == ["held", "mostly unknown words: held"]
    assert panel.table.frame["union"].arg_min() == 0
    assert get_subtitle_perplexity_flags(app) == [True, False]


def test_own_perplexity_is_independent_of_other_models(app, panel):
    panel.form.test.setCurrentText("held")
    model = train_model(app, panel, max_words=30).value
    expected = lmstudio.evaluate(model, create_corpus(HELD_OUT_LINES))
    assert expected.unknown_rate > 0.1
    for has_other_model in (False, True):
        row = panel.table.frame.row(0, named=True)
        assert (row["known"], row["unknown"]) == (expected.perplexity_known, expected.unknown_rate)
        assert f"perplexity {expected.perplexity_known:.1f}" in app.workspace.items("model")[0].subtitle
        assert panel.union_note.isVisible() == has_other_model
        train_model(app, panel, max_words=None)


def get_subtitle_perplexity_flags(app):
    return ["perplexity" in item.subtitle for item in app.workspace.items("model")]


def test_table_shows_only_comparable_evaluations(app, panel):
    train_model(app, panel)
    app.workspace.add("corpus", "letters", lmstudio.from_texts(["\n".join(LINES)], tokens="characters"))
    train_model(app, panel)
    for test in (None, app.workspace.items("corpus")[0].id):
        panel.form.test.select_item(test)
        for item, expected in zip(app.workspace.items("model"), ([True, False], [False, True]), strict=True):
            app.workspace.set_current(item.id)
            app.wait_until_idle()
            assert (
                panel.table.frame["known"].is_not_null().to_list()
                == get_subtitle_perplexity_flags(app)
                == expected
            )
    assert panel.table.frame["on"][0].endswith("other tokens")


def test_clearing_test_corpus_clears_perplexity(app, panel):
    panel.form.test.setCurrentText("held")
    train_model(app, panel)
    assert get_subtitle_perplexity_flags(app) == [True]
    panel.form.test.select_item(None)
    app.wait_until_idle()
    assert get_subtitle_perplexity_flags(app) == panel.table.frame["known"].is_not_null().to_list() == [False]


def test_training_text_copy_is_flagged_and_rejected_for_mixing(app, panel):
    train_model(app, panel)
    train_model(app, panel, "Katz")
    app.workspace.remove(app.workspace.items("corpus")[0].id)
    app.workspace.add("corpus", "copy", create_corpus(LINES[::-1]))
    panel.form.test.setCurrentText("copy")
    app.wait_until_idle()
    assert panel.table.frame["on"].to_list() == ["its own training text: copy"] * 2
    assert "on training text" in app.workspace.current("model").subtitle
    app.queue_answers(True)
    app.click("Mix…")
    assert "was trained on" in panel.notice.text()


def test_model_names_include_non_default_options(app, panel):
    train_model(app, panel)
    train_model(app, panel, min_count=2, markers=False)
    train_model(app, panel, "Lidstone", min_count=1, markers=True, lambda_=0.25)
    main = app.workspace.current("corpus")
    app.workspace.update(main.id, value=lmstudio.from_texts(LINES, keep_case=True))
    train_model(app, panel, "Kneser-Ney")
    assert panel.table.frame["model"].to_list() == [
        "Kneser-Ney trigram of main",
        "Kneser-Ney trigram of main, minimum count 2, no sentence markers",
        "Lidstone trigram of main, lambda 0.25",
        "Kneser-Ney trigram of main, keep case",
    ]


def test_mix_matches_across_gui_cli_and_api(app, panel, command, tmp_path):
    paths = [tmp_path / name for name in ("full.lmmodel", "small.lmmodel")]
    for path, options in zip(paths, ({}, {"max_words": 20}), strict=True):
        lmstudio.export(train_model(app, panel, **options).value, path)
    held_out_path = tmp_path / "held.txt"
    held_out_path.write_text("\n".join(HELD_OUT_LINES), "utf-8")
    app.queue_answers(True)
    app.click("Mix…")
    app.queue_answers(tmp_path / "window.arpa")
    app.trigger("Export as ARPA…")
    output = json.loads(
        command("mix", *paths, "--held-out", held_out_path, "-o", tmp_path / "command.arpa", "--json").out
    )
    mixed = lmstudio.mix(paths, held_out=held_out_path)
    lmstudio.export(mixed, tmp_path / "library.arpa")

    perplexities = [
        result.perplexity_known for result in lmstudio.compare_models([*paths, mixed], held_out_path)
    ]
    assert panel.table.frame["union"].to_list() == pytest.approx(perplexities)
    assert [*output["parts"], output["perplexity_known"]] == pytest.approx(perplexities)
    assert perplexities[2] <= min(perplexities[:2]) * (1 + 1e-6)
    assert len({(tmp_path / f"{name}.arpa").read_bytes() for name in ("window", "command", "library")}) == 1


def test_cancel_and_invalid_options_add_no_model(app, panel):
    app.click("Train", wait=False)
    app.cancel_jobs()
    app.wait_until_idle()
    assert train_model(app, panel, discount="much") is None
    assert "takes a number" in panel.notice.text()


def test_diagnostic_charts_export_as_svg(app, panel, tmp_path):
    train_model(app, panel, "Jelinek-Mercer", grid="0.1:0.9:0.2")
    app.trigger("Measure Perplexity by Order")
    for title in ("Discounts", "Grid", "Lambdas", "By order"):
        panel.diagnostics.setCurrentIndex([panel.diagnostics.tabText(i) for i in range(6)].index(title))
        app.queue_answers(tmp_path / f"{title}.svg")
        app.trigger("Export the Model's Chart…")
        assert b"<svg" in (tmp_path / f"{title}.svg").read_bytes()


def test_activating_ranked_method_trains_model(app, panel):
    app.click("Compare methods")
    ranking = panel.diagnostics.methods.frame
    assert ranking["known"].is_sorted()
    panel.diagnostics.methods.row_activated.emit(1)
    app.wait_until_idle()
    assert panel.table.frame["known"][0] == ranking["known"][1]


def test_opening_another_corpus_clears_ranking_and_order_chart(app, panel):
    app.click("Compare methods")
    app.trigger("Measure Perplexity by Order")
    assert panel.diagnostics.methods.frame.height and panel.diagnostics.orders.has_plot
    app.workspace.add("corpus", "other", create_corpus(HELD_OUT_LINES))
    assert (panel.diagnostics.methods.frame.height, panel.diagnostics.orders.has_plot) == (0, False)


def test_mixture_can_be_exported_and_pruned(app, panel, tmp_path):
    train_model(app, panel)
    train_model(app, panel, "Katz")
    app.queue_answers(True)
    app.click("Mix…")
    mixture = app.workspace.current("model").value
    assert (len(mixture.weights), panel.diagnostics.curves["grid"].has_plot) == (2, True)
    app.queue_answers(tmp_path / "mix.arpa")
    app.trigger("Export as ARPA…")
    assert "Perplexity on" in panel.notice.text()
    assert lmstudio.load_model(tmp_path / "mix.arpa").size == mixture.flattened().size
    app.queue_answers(create_dialog_filler("Target size", "300"))
    app.click("Prune…")
    assert 250 < app.workspace.current("model").value.size <= 300
    app.workspace.set_current(panel.table.ids[0])
    app.queue_answers(tmp_path / "counts.csv")
    app.trigger("Export Counts…")
    assert pl.read_csv(tmp_path / "counts.csv").filter(ngram="</s>")["count"].item() == 400


def test_mix_without_held_out_text_holds_back_a_tenth(app, command, tmp_path):
    panel, paths = app.show_panel("train"), []
    for name, lines in (("general", LINES), ("medical", HELD_OUT_LINES)):
        paths.append(tmp_path / f"{name}.txt")
        paths[-1].write_text("\n".join(lines), "utf-8")
        app.drop(paths[-1])
        app.show_panel("train")
        medical_model = train_model(app, panel).value
    app.queue_answers(True)
    app.click("Mix…")
    mixture = app.workspace.current("model").value
    assert mixture.models[1] is medical_model and "a tenth of medical" in " ".join(mixture.notes)
    lmstudio.export(mixture.models[0], tmp_path / "general.lmmodel")
    arguments = tmp_path / "general.lmmodel", "--train", paths[1], "-o", tmp_path / "mixed.lmmodel", "--json"
    assert json.loads(command("mix", *arguments).out)["weights"] == pytest.approx(mixture.weights)
    assert 0.05 < mixture.weights[0] < 1


def test_same_options_select_existing_model(app, panel):
    first = train_model(app, panel)
    train_model(app, panel, "Katz")
    assert (train_model(app, panel).id, len(app.workspace.items("model"))) == (first.id, 2)
    assert re.fullmatch(r"3: \d+% · 2: \d+% · 1: \d+%", panel.table.frame["hits"][0])


def test_methods_are_grouped_by_form(app, panel):
    titles = list(map(panel.form.method.itemText, range(panel.form.method.count())))
    assert titles[:2] == ["Interpolation", "Kneser-Ney"]
    assert titles.index("Jelinek-Mercer") < titles.index("Back-off") < titles.index("Katz")


def test_static_export_hint_releases_removed_model(app, panel):
    item = app.workspace.add("model", "best", lmstudio.adapt(lmstudio.sample(), order=2))
    model = weakref.ref(item.value)
    app.trigger("Export as ARPA…")
    assert "ARPA cannot hold" in panel.notice.text()
    app.workspace.remove(item.id)
    del item
    app.wait_until_idle()
    app.workspace.undo_stack.clear()
    app.window.recovery.write_snapshot()
    app.wait_until_idle()
    gc.collect()
    assert model() is None


def test_adaptive_model_exports_static_part_and_explains_words(app, panel, tmp_path):
    app.workspace.add("corpus", "sample", lmstudio.sample())
    app.click("Best model")
    assert app.workspace.current("model").value.uses_document_history
    app.trigger("Export as ARPA…")
    assert "ARPA cannot hold" in panel.notice.text()
    app.queue_answers(tmp_path / "static.arpa")
    app.click("Export its static part…")
    assert lmstudio.load_model(tmp_path / "static.arpa").order == 5
    explain = app.show_panel("explain")
    explain.editor.insertPlainText("The patient had a fever, and the doctor saw the patient")
    app.wait_until_idle()
    assert explain.topic_posterior.isVisible()
    assert "words ago" in str(explain.path_cards[0].ladder)


def test_kenlm_binary_is_exported_dropped_and_pruned_to_megabytes(app, panel, tmp_path):
    train_model(app, panel)
    app.queue_answers(create_dialog_filler("Quantize", "6"), tmp_path / "model.klm")
    app.trigger("Export as KenLM Binary…")
    app.drop(tmp_path / "model.klm")
    assert app.workspace.current("model").value.summary == "KenLM 6-bit trie"
    app.show_panel("train")
    app.queue_answers(create_dialog_filler("Target megabytes", "0.008"))
    app.click("Prune…")
    lmstudio.export(app.workspace.current("model").value, tmp_path / "pruned.klm")
    assert 7000 < (tmp_path / "pruned.klm").stat().st_size <= 8000


def test_probing_file_is_explained_and_cannot_be_pruned(app, panel):
    app.drop(Path(__file__).parents[2] / "inputs" / "kenlm" / "probing.bin")
    explain_panel = app.show_panel("explain")
    explain_panel.editor.set_text("the flu clinic")
    app.wait_until_idle()
    explain_panel.editor.go_to_word(1)
    app.wait_until_idle()
    assert explain_panel.path_cards[0].ladder.heading.startswith("p(flu |")
    app.show_panel("train")
    assert "236 unigrams, 313 bigrams, 317 trigrams, 298 4-grams" in panel.notes.toPlainText()
    app.click("Prune…")
    assert "stores hashes instead of n-grams" in panel.notice.text()


def test_dropped_subword_trie_shows_hint(app, tmp_path):
    lmstudio.export(lmstudio.train(lmstudio.from_texts(["a cat sat"]), tokens="subwords"), tmp_path / "m.klm")
    app.drop(tmp_path / "m.klm")
    assert "model of subwords" in app.window.notice.text()
