"""Run the manual's walkthroughs in the real window, and save its screenshots.

xvfb-run -a -s "-screen 0 1400x900x24" python scripts/screenshots.py
"""

import re
import shutil
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import polars as pl
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from support.driver import WindowDriver
from support.public_data import extract_corpus

import lmstudio

IMAGE_DIRECTORY = Path(__file__).resolve().parents[1] / "docs" / "images"


def save_screenshot(app, name):
    # Charts are drawn after their first paint.
    for _ in range(2):
        QTest.qWait(200)
        app.wait_until_idle()
    app.window.grab().save(str(IMAGE_DIRECTORY / f"{name}.png"))


def capture_explanation(app, directory):
    app.trigger("Open the Sample")
    train = app.show_panel("train")
    for method in ("Kneser-Ney", "Katz"):
        train.form.method.setCurrentText(method)
        app.click("Train")
    explain = app.show_panel("explain")
    explain.editor.set_text(
        "The patient was given a small goal at the end of the week.\n"
        "In the second half the central bank added a little olive oil and a kumquat."
    )
    app.wait_until_idle()
    explain.editor.go_to_word(6)
    save_screenshot(app, "explain")
    explain.other_picker.setCurrentText("Kneser-Ney trigram")
    app.wait_until_idle()
    explain.editor.go_to_word(4)
    save_screenshot(app, "compare")


def capture_mixture(app, directory):
    shutil.copytree(files("lmstudio_resources") / "sample" / "english", directory / "general")
    (directory / "general" / "Medicine").rename(directory / "medical")
    (directory / "held-out").mkdir()
    for path in sorted((directory / "medical").iterdir())[::4]:
        path.rename(directory / "held-out" / path.name)
    for name in ("general", "medical", "held-out"):
        app.drop(directory / name)
    train = app.show_panel("train")
    for name in ("general", "medical"):
        train.form.corpus.setCurrentText(name)
        app.click("Train")
    app.queue_answers(True)
    app.click("Mix…")
    train.diagnostics.setCurrentWidget(train.diagnostics.curves["grid"])
    save_screenshot(app, "train")


def capture_adaptation(app, directory):
    """Capture the walk-through of GPT-2. It needs that model and the public corpora."""
    abstracts = extract_corpus("tables", directory) / "medical-abstracts.csv"
    adapted = lmstudio.adapt(abstracts, base="gpt2")
    for model in (lmstudio.train(abstracts), adapted.base, adapted):
        app.workspace.add("model", model.title, model, model.summary)
    explain = app.show_panel("explain")
    explain.editor.set_text("The patient developed thrombocytopenia after heparin therapy.")
    explain.other_picker.setCurrentText("GPT-2")
    app.wait_until_idle()
    explain.editor.go_to_word(5)
    save_screenshot(app, "adapted")


def capture_topics(app, directory):
    app.trigger("Open the Sample")
    app.show_panel("topics")
    app.click("Cluster")
    save_screenshot(app, "topics")
    explore = app.show_panel("topics").views.explore
    explore.search.setText("feeling ill")
    explore.search.run_search()
    app.wait_until_idle()
    explore.open_document(int(explore.documents.get_rows()[0]))
    save_screenshot(app, "topics-search")
    app.click("Fit")
    save_screenshot(app, "convergence")


def capture_topics_over_time(app, directory):
    (dated_directory := directory / "sample with made-up years").mkdir()
    sample = Path(str(files("lmstudio_resources") / "sample" / "english"))
    for topic_index, topic in enumerate(sorted(sample.iterdir())):
        for number, file in enumerate(sorted(topic.iterdir())):
            year = 2000 + (number % 12 if topic_index % 2 else 2 * topic_index + number % 4)
            shutil.copy(file, dated_directory / f"{year}-{file.name}")
    app.drop(dated_directory)
    panel = app.show_panel("topics")
    panel.settings.topic_count.setValue(5)
    app.click("Cluster")
    app.click("Compare")
    panel.views.compare.controls.step.setCurrentText("2 years")
    save_screenshot(app, "topics-over-time")


def capture_codebook(app, directory):
    """Code sentences of the sample, and review and audit them with the sample's labels as the truth."""
    sample = Path(str(files("lmstudio_resources") / "sample" / "english"))
    labels, texts = [], []
    for path in sorted(sample.glob("*/*.txt")):
        sentences = re.split(r"(?<=[a-z]{3}[.?!])\s+", path.read_text("utf-8"))[1:4]
        labels += [path.parent.name] * len(sentences)
        texts += sentences
    pl.DataFrame({"text": texts}).write_csv(directory / "sample sentences.csv")
    app.drop(directory / "sample sentences.csv")
    panel = app.show_panel("codebook")
    panel.start_page.editor.setPlainText(
        "Medicine: patients, illness, treatment\nEconomy: prices, jobs, banks\nSport: match, team, race\n"
        "Cooking: recipes, ingredients\nAstronomy: stars, planets, telescopes"
    )
    app.click("Code the texts")
    card = panel.views.review.document

    def decide_documents(count):
        for _ in range(count):
            chips = card.chips.chips
            card.chips.set_selection([chip.code.id for chip in chips if chip.code.name == labels[card.row]])
            app.click("Accept (Enter)")

    decide_documents(10)
    app.click("Check 50 at random")
    decide_documents(50)
    while not card.chips.get_selected_ids():
        app.click("Skip")
    save_screenshot(app, "codebook")


def capture_blackboard(app, directory):
    app.window.sidebar.hide()
    app.show_panel("blackboard")
    save_screenshot(app, "blackboard")
    app.click("Interpolation")
    save_screenshot(app, "blackboard-interpolation")
    app.click("EM")
    save_screenshot(app, "blackboard-em")
    app.window.zoom.set_percent(150)
    app.trigger("Guided Tour in English")
    lecture = app.window.pages.panels["blackboard"].lecture
    while (lecture.presentation.index, lecture.presentation.line_count) != (4, 3):
        app.trigger("Next in the Lecture")
    save_screenshot(app, "blackboard-lecture")
    app.window.zoom.set_percent(100)


if __name__ == "__main__":
    application = QApplication([])
    IMAGE_DIRECTORY.mkdir(exist_ok=True)
    for capture in (
        capture_explanation,
        capture_mixture,
        capture_adaptation,
        capture_topics,
        capture_topics_over_time,
        capture_codebook,
        capture_blackboard,
    ):
        with tempfile.TemporaryDirectory() as scratch:
            driver = WindowDriver(Path(scratch))
            capture(driver, Path(scratch))
            driver.close()
