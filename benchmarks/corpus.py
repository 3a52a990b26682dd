"""Benchmark keywords, collocates and lemmas on 20 Newsgroups, relative to the time to read it."""

from dataclasses import replace

from harness import format_run

import lmstudio
from lmstudio import collocates, keywords
from lmstudio.core.text.stop_lists import detect_corpus_languages
from lmstudio.core.tokenization.lemmatizer import lemmatize_words


def run(bench):
    news = bench.data("20news")
    corpus = lmstudio.read(news)

    def create_timer(function):
        def copy_without_caches():
            """Return a copy of the corpus with no results cached by an earlier run."""
            vocabulary = replace(corpus.sentences.vocabulary)
            return replace(corpus, sentences=replace(corpus.sentences, vocabulary=vocabulary))

        return lambda: bench.call(lambda: len(function(copy_without_caches())))

    jobs = {
        "keywords of all 20 groups": lambda text: keywords(text, by="label"),
        "keywords of one group": lambda text: keywords(text, by="label", group="sci.space"),
        "keywords of one group, by lemmas": lambda text: keywords(
            text, by="label", group="sci.space", lemmas="auto"
        ),
        "collocates of 'the'": lambda text: collocates(text, "the"),
        "collocates of 'terror*'": lambda text: collocates(text, "terror*"),
        "the lemma of every type": lambda text: lemmatize_words(
            text.sentences.vocabulary.words, detect_corpus_languages(text)
        ),
    }
    read_run, *runs = bench.measure_medians(
        create_timer(lambda _: lmstudio.read(news).documents), *map(create_timer, jobs.values())
    )
    bench.report("20news: read", format_run(read_run))
    for name, measurement in zip(jobs, runs, strict=True):
        bench.report(
            f"20news: {name}",
            f"{format_run(measurement)}, {measurement.seconds / read_run.seconds:.2f} of reading it",
        )
