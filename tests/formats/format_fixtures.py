"""Save a small file of each format. Run `python tests/formats/format_fixtures.py` once per format version.

It also writes contents.json, a summary of each file that is independent of the storage format.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

import lmstudio
from lmstudio.core.blackboard.examples import EXAMPLES
from lmstudio.core.blackboard.setups import BoardViewState
from lmstudio.core.project import Item, Project
from lmstudio.core.serialization.migrations import FORMAT_VERSION
from lmstudio.core.topics import editing

FIXTURE_DIRECTORY = Path(__file__).parent
PROBE_TEXT = "The doctor saw the striker after the match.\nהרופא בדק את השחקן."


def summarize_file(path):
    """Load `path`, and return a JSON-compatible summary of its contents."""
    if path.suffix == ".lmmodel":
        return _summarize_model(lmstudio.load_model(path))
    if path.suffix == ".lmtopics":
        return _summarize_topics(lmstudio.load_topics(path))
    project = lmstudio.open_project(path)
    summarizers = {
        "corpus": _summarize_corpus,
        "model": _summarize_model,
        "clustering": _summarize_clustering,
    }
    items = {
        item.id: {"name": item.name, "extras": sorted(item.extras)} | summarizers[item.kind](item.value)
        for item in project.items
    }
    boards = {"boards": sorted(project.boards)} if project.boards else {}
    return {"editor": project.editor_text, "current": project.current, "items": items} | boards


def _summarize_model(model):
    words = lmstudio.explain(model, PROBE_TEXT, unknown="class")
    return {
        "title": model.title,
        "probabilities": [word.probability for word in words],
        "counts": [[step.count for step in word.steps] for word in words],
    }


def _summarize_topics(model):
    attribution = lmstudio.explain_text(model, PROBE_TEXT)
    return {"topics": [[topic.id, topic.name] for topic in model.topics], "log": attribution.log_probability}


def _summarize_corpus(corpus):
    return {
        "summary": corpus.summary,
        "first": list(corpus.documents["id", "label", "text"].row(0)),
        "columns": corpus.metadata.columns,
        "skipped": corpus.skipped["path"].to_list(),
    }


def _summarize_clustering(clustering):
    return _summarize_topics(clustering.model) | {
        "summary": clustering.summary,
        "assignments": clustering.documents["topic"].to_list(),
        "pinned": clustering.pinned.nonzero()[0].tolist(),
        "edits": list(clustering.edits),
    }


def _create_small_corpus():
    """Return the openings of the sample's documents, read from a table next to a skipped file."""
    documents = pl.concat([lmstudio.sample(name).documents for name in ("english", "hebrew")])
    rows = documents.filter(pl.col("label").is_in(["Medicine", "Sport", "רפואה"])).group_by(
        "label", maintain_order=True
    )
    table = rows.head(6).select("label", text=pl.col("text").str.extract(r"^((?:\S+\s+){30})"), year=2027)
    with tempfile.TemporaryDirectory() as directory:
        table.write_csv(Path(directory, "openings.csv"))
        Path(directory, "empty.txt").touch()
        corpus = lmstudio.read(directory, label_column="label")
    # The directory's absolute path differs between machines.
    files = corpus.files.with_columns(path=pl.col("file").cast(pl.Binary))
    return replace(corpus, name="openings", files=files)


def _save_fixtures(directory):
    corpus = _create_small_corpus()
    katz, fitted = lmstudio.train(corpus, 3, "katz"), lmstudio.train(corpus, 2, "jelinek-mercer")
    mixed = lmstudio.mix([fitted, lmstudio.train(corpus, 2)], held_out=lmstudio.from_texts([PROBE_TEXT]))
    clustering = editing.rename(lmstudio.cluster(corpus), 1, "Renamed")
    clustering = editing.ignore_word(
        editing.move(clustering, [0], "Moved"), clustering.model.vocabulary.words[-1]
    )
    directory.mkdir()
    lmstudio.export(katz, directory / "katz.lmmodel")
    lmstudio.export(mixed.model, directory / "mixture.lmmodel")
    texts = corpus.documents.partition_by("label")[:2]
    label_models = [lmstudio.train(lmstudio.from_texts(partition["text"][:3]), 2) for partition in texts]
    lmstudio.export(
        lmstudio.mix(label_models, weights=[0.6, 0.4]).model, directory / "mixed-vocabularies.lmmodel"
    )
    lmstudio.export(lmstudio.adapt(corpus, order=2), directory / "adaptive.lmmodel")
    lmstudio.export(clustering, directory / "topics.lmtopics")
    extras = {"corpus": "text", "seconds": 0.5, "evaluation": lmstudio.evaluate(katz, corpus)}
    items = (
        Item("text", "corpus", "Openings", corpus.summary, corpus),
        Item("katz", "model", "Katz", katz.summary, katz, extras),
        Item("found", "clustering", "Found", clustering.summary, clustering, {"corpus": "text"}),
        Item("learnt", "clustering", "Learnt", "", lmstudio.learn(corpus), {"corpus": "text"}),
    )
    current = {"corpus": "text", "model": "katz", "clustering": "found"}
    lmstudio.save_project(
        Project(items, PROBE_TEXT, current, {"shown": BoardViewState(), **EXAMPLES["hebrew"]}),
        directory / "work.lmproject",
    )
    summaries = {path.name: summarize_file(path) for path in sorted(directory.iterdir())}
    (directory / "contents.json").write_text(json.dumps(summaries, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    _save_fixtures(FIXTURE_DIRECTORY / f"version-{FORMAT_VERSION}")
