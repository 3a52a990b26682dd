"""The end-to-end workflow, in the GUI and the CLI.

`python -m support.end_to_end [DIRECTORY]` checks an installation, and saves a screenshot of each panel in
DIRECTORY.
"""

import csv
import gc
import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtWidgets import QApplication
from support.driver import WindowDriver

import lmstudio

SAMPLE_DIRECTORY = Path(str(files("lmstudio_resources"))) / "sample" / "english"


def run_window_workflow(app, directory):
    """Drop, train, explain, cluster, export, and save the project."""
    app.drop(SAMPLE_DIRECTORY)
    document_count = app.workspace.current("corpus").value.documents.height
    app.trigger("Train")
    model = app.workspace.current("model").value
    explain = app.show_panel("explain")
    explain.editor.insertPlainText("The doctor said zzzz.")
    app.wait_until_idle()
    app.trigger("Cluster")
    clustering = app.workspace.current("clustering").value
    assert clustering.against().nmi > 0.7
    for action_text, name in {
        "Export as ARPA…": "model.arpa",
        "Export the Word Table…": "words.csv",
        "Export the Report…": "report.html",
        "Export Documents with Topics…": "documents.csv",
        "Save Project": "work.lmproject",
    }.items():
        app.show_panel("explain")
        app.queue_answers(directory / name)
        app.trigger(action_text)
    assert app.window.notice.text() == ""
    assert lmstudio.load_model(directory / "model.arpa").size == model.size
    assert [row["word"] for row in read_csv_rows(directory / "words.csv")][1:3] == ["doctor", "said"]
    assert clustering.topics[0].name in (directory / "report.html").read_text("utf-8")
    assert len(read_csv_rows(directory / "documents.csv")) == document_count
    project = lmstudio.open_project(directory / "work.lmproject")
    assert [item.kind for item in project.items] == ["corpus", "model", "clustering"]
    assert project.editor_text == "The doctor said zzzz."


def save_screenshots(app, directory):
    directory.mkdir(exist_ok=True)
    for name in app.window.pages.names:
        app.show_panel(name)
        app.window.grab()  # Charts are drawn once they are painted.
        app.wait_until_idle()
        assert app.window.grab().save(str(directory / f"{name}.png"))


def run_cli_workflow(directory):
    def run_command(*arguments):
        return subprocess.check_output(
            [Path(sys.executable).with_name("lmstudio"), *arguments], cwd=directory
        )

    run_command("train", SAMPLE_DIRECTORY / "*" / "*.txt", "-o", "model.lmmodel")
    native, arpa = (
        json.loads(run_command("explain", model_path, "the doctor", "--json"))
        for model_path in ("model.lmmodel", "model.arpa")
    )
    assert abs(native["words"][1]["probability"] / arpa["words"][1]["probability"] - 1) < 1e-4
    assert (
        len(
            json.loads(run_command("cluster", SAMPLE_DIRECTORY, "-k", "5", "-o", "topics.html", "--json"))[
                "topics"
            ]
        )
        == 5
    )


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    application = QApplication([])
    gc.disable()
    with TemporaryDirectory() as scratch:
        driver = WindowDriver(Path(scratch))
        run_window_workflow(driver, Path(scratch))
        if sys.argv[1:]:
            save_screenshots(driver, Path(sys.argv[1]))
        driver.close()
        run_cli_workflow(Path(scratch))
    source = str(Path(lmstudio.__file__).parent)
    print(f"The end-to-end check ran on Qt's {application.platformName()} plugin, from {source!a}")
