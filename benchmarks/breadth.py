"""Benchmark the remaining features on small and large inputs, through the library and the CLI."""

from functools import partial

from harness import format_run
from texts import prepare_large_text, prepare_small_text

import lmstudio
from lmstudio.core.ngram.training import load_smoothers
from lmstudio.core.topics.projection import compute_document_map


def run(bench):
    for size, (text, test), directory in (
        ("small", prepare_small_text(bench), "bbc"),
        ("large", prepare_large_text(bench), "20news"),
    ):
        _measure_models(bench, size, text, test)
        _measure_topics(bench, size, bench.data(directory))


def _measure_models(bench, size, text, test):
    model_file, other_file = bench.scratch / "breadth.lmmodel", bench.scratch / "other.lmmodel"
    output_stem = bench.scratch / "out"
    corpus, held_out = (lmstudio.read(path, tokens="whitespace") for path in (text, test))
    model, other = lmstudio.train(corpus, 5), lmstudio.train(corpus, 3, "katz")
    lmstudio.export(model, model_file)
    lmstudio.export(other, other_file)
    mixture = lmstudio.mix([model, other], weights=[0.5, 0.5]).model
    train = "train", text, "--tokens", "whitespace", "-o", f"{output_stem}.lmmodel"
    measure = partial(_measure_feature, bench, size)

    for method, smoother in load_smoothers().items():
        order = smoother.only_order or 5
        measure(
            f"train {method}",
            partial(lmstudio.train, corpus, order, method),
            *train,
            "--order",
            order,
            "--method",
            method,
        )
    measure("tune kneser-ney", partial(lmstudio.train, corpus, 5, tune=True), *train, "--order", 5, "--tune")
    measure(
        "compare methods, order 3",
        partial(lmstudio.compare_methods, corpus),
        "compare",
        text,
        "--tokens",
        "whitespace",
    )
    measure("save", partial(lmstudio.export, model, f"{output_stem}.lmmodel"))
    measure("open", partial(lmstudio.load_model, model_file))
    measure(
        "explain a sentence",
        partial(lmstudio.explain, model, "it is one of the best"),
        "explain",
        model_file,
        "it is one of the best",
    )
    measure(
        "generate 100 sentences",
        partial(lmstudio.generate, model, sentences=100),
        "generate",
        model_file,
        "--sentences",
        100,
    )
    measure(
        "score to CSV",
        lambda: lmstudio.export(lmstudio.score(model, test), f"{output_stem}.csv"),
        "score",
        model_file,
        test,
        "-o",
        f"{output_stem}.csv",
    )
    measure(
        "mix by EM",
        partial(lmstudio.mix, [model, other], held_out=held_out),
        "mix",
        model_file,
        other_file,
        "--held-out",
        test,
        "-o",
        f"{output_stem}.lmmodel",
    )
    measure("flatten a mixture", mixture.flattened)
    measure(
        "prune",
        partial(lmstudio.prune, model, 1e-7),
        "export",
        model_file,
        "--prune",
        1e-7,
        "-o",
        f"{output_stem}.arpa",
    )
    trie = f"{output_stem}.klm"
    export_trie = partial(lmstudio.export, model, trie, quantize=8)
    measure("write an 8-bit trie", export_trie, "export", model_file, "--quantize", 8, "-o", trie)
    measure("eval with the trie", partial(lmstudio.evaluate, trie, test), "eval", trie, test)
    train_subwords = partial(lmstudio.train, text, 6, tokens="subwords")
    subword_command = "train", text, "--tokens", "subwords", "--order", 6, "-o", f"{output_stem}.lmmodel"
    measure("read and train a subword 6-gram", train_subwords, *subword_command)
    measure("gzipped ARPA", partial(lmstudio.export, model, f"{output_stem}.arpa.gz"))
    measure("counts to CSV", lambda: lmstudio.export(lmstudio.counts_table(model), f"{output_stem}.csv"))
    measure("concordance", partial(lmstudio.concordance, corpus, "one of the"))
    measure("trigram frequencies", partial(lmstudio.frequencies, corpus, 3))


def _measure_topics(bench, size, directory):
    corpus, report = lmstudio.read(directory), bench.scratch / "report.html"
    k = corpus.documents["label"].n_unique()
    topics = lmstudio.cluster(corpus, k)
    measure = partial(_measure_feature, bench, size)
    measure(f"cluster {directory.name}", partial(lmstudio.cluster, corpus, k), "cluster", directory, "-k", k)
    measure("k sweep", partial(lmstudio.suggest_topics, corpus))
    measure("learn from labels", partial(lmstudio.learn, corpus), "learn", directory)
    measure("map", partial(compute_document_map, topics.fitted))
    measure("topics by folder", partial(lmstudio.compare_topics, topics, "label"))
    measure("two words by folder", partial(lmstudio.compare_words, corpus, "war, govern*", "label"))
    measure("a topic's keywords", partial(lmstudio.topic_keywords, topics, 1))
    measure("report", partial(lmstudio.export, topics, report))
    measure("Word report", partial(lmstudio.export, topics, report.with_suffix(".docx")))
    lmstudio.export(topics, topics_file := bench.scratch / "breadth.lmtopics")
    find_new_topics = partial(lmstudio.find_new_topics, topics.model, corpus)
    measure("classify, with new topics", find_new_topics, "classify", topics_file, directory, "--new-topics")
    # The encoder's time would dominate these two. The parts `search` and `coding` measure them with it.
    search = partial(lmstudio.search_documents, corpus, "space flight", encoder="none")
    measure("search by words", search, "search", directory, "space flight", "--encoder", "none")
    codebook = bench.scratch / "codebook.csv"
    codebook.write_text("\n".join(["code", *(topic.name for topic in topics.topics)]))
    code = partial(lmstudio.apply_codebook, corpus, codebook, encoder="none")
    measure("code by words", code, "code", directory, "--codebook", codebook, "--encoder", "none")


def _measure_feature(bench, size, name, function, *command):
    function()
    summary = f"library {format_run(bench.call(function))}"
    bench.report(
        f"{size}: {name}",
        summary + (f"; command {format_run(bench.lmstudio(*command))}" if command else ""),
    )
