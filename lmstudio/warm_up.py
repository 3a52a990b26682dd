"""Precompile the numba kernels by running the public functions on the sample corpus.

numba caches the compiled code on disk. The installer runs `python -m lmstudio.warm_up`.
"""

import hashlib
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba

import lmstudio
from lmstudio.charts.map_rendering import color_by_topic, rasterize_points
from lmstudio.core.corpus import statistics
from lmstudio.core.ngram.frequency_lists import build_frequency_list
from lmstudio.core.progress import Progress
from lmstudio.core.runtime.kernels import kernel, open_cache
from lmstudio.core.topics.projection import compute_document_map

_SAMPLE_TEXT = "The doctor said that zzz is well. שלום עולם 😀"
# A value such as -99 is stored in double precision, which needs another specialization of the kernels.
_SAMPLE_ARPA = "\\data\\;ngram 1=3;ngram 2=1;\\1-grams:;-99 <s> -1;-1 a;-1 </s>;\\2-grams:;-99 <s> a;\\end\\;"
_POLL_SECONDS = 0.1


def warm_up() -> None:
    """Compile every kernel, in the order in which a new user is likely to need them."""
    _start_numba()
    corpus = lmstudio.sample()
    statistics.list_documents(corpus)
    build_frequency_list(corpus.sentences, 2)
    statistics.compute_vocabulary_growth(corpus.sentences)
    model = lmstudio.train(corpus)
    _exercise_model(model)
    topics = lmstudio.cluster(corpus, 5)
    lmstudio.explain_document(topics, 0)
    layout = compute_document_map(topics)
    rasterize_points(layout.points, color_by_topic(topics, layout), None, 1.0, (1, 1), "#ffffff")
    lmstudio.keywords(corpus, by="label", lemmas="english")
    lmstudio.collocates(corpus, "the")
    hebrew_corpus = lmstudio.sample("hebrew")
    lmstudio.classify(lmstudio.learn(corpus), corpus)
    lmstudio.cluster(hebrew_corpus, "auto")
    lmstudio.cluster(hebrew_corpus, 3, textbook=True)
    lmstudio.compare_methods(hebrew_corpus)
    lmstudio.train(hebrew_corpus, tune=True, cutoffs=(2,), min_count=2)
    lmstudio.train(hebrew_corpus, tune=True, form="backoff", memory="1K")
    lmstudio.train(lmstudio.from_texts(" ".join(hebrew_corpus.documents["text"])), tune=True)
    _exercise_model(lmstudio.train(hebrew_corpus, 5))
    lmstudio.train(lmstudio.sample("hebrew", tokens="characters"))
    lmstudio.train(lmstudio.sample("hebrew", tokens="whitespace", passage_words=50), markers=False)
    _exercise_model(lmstudio.train(hebrew_corpus, tokens="subwords"))
    katz = lmstudio.train(hebrew_corpus, 2, "katz")
    mixture = lmstudio.mix([model, katz], held_out=lmstudio.from_texts(_SAMPLE_TEXT)).model
    with TemporaryDirectory() as directory:
        for variant in (katz, mixture, lmstudio.prune(mixture, 1e-5)):
            _exercise_model(variant)
            for name in ("model.arpa", "model.lmmodel"):
                lmstudio.export(variant, Path(directory, name))
                _exercise_model(lmstudio.load_model(Path(directory, name)))
        lmstudio.export(katz, Path(directory, "model.klm"), quantize=8)
        _exercise_kenlm_file(Path(directory, "model.klm"))
        Path(directory, "tiny.arpa").write_text(_SAMPLE_ARPA.replace(";", "\n"))
        _exercise_model(lmstudio.load_model(Path(directory, "tiny.arpa")))
    _exercise_model(lmstudio.adapt(corpus))
    lmstudio.adapt(hebrew_corpus, held_out=corpus)
    if marker_path := _get_marker_path():
        marker_path.write_text(_compute_fingerprint())


def _exercise_kenlm_file(path: Path) -> None:
    model = lmstudio.load_model(path)
    _exercise_model(model)
    model.flattened()


def needs_warm_up() -> bool:
    """Return whether the kernel cache is missing or stale.

    Return False if there is no cache directory, since a subprocess could not pass on what it compiles.
    """
    marker_path = _get_marker_path()
    return marker_path is not None and not (
        marker_path.exists() and marker_path.read_text() == _compute_fingerprint()
    )


def warm_up_in_subprocess(progress: Progress) -> None:
    """Run `warm_up` in a subprocess, calling `progress` to allow cancellation.

    The compiler holds the GIL, so a thread would block the GUI. A failure is ignored, because kernels also
    compile on first use.
    """
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as process:
        try:
            while process.poll() is None:
                progress("Compiling")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        finally:
            process.kill()


def _exercise_model(model: Any) -> None:
    """Call each scoring and prediction function on `model`."""
    lmstudio.score_text(model, _SAMPLE_TEXT).table()
    lmstudio.evaluate(model, lmstudio.from_texts(_SAMPLE_TEXT))
    lmstudio.explain(model, _SAMPLE_TEXT)
    lmstudio.predict(model, "the")
    model.step(model.start(), "the")
    lmstudio.score_lines(model, [_SAMPLE_TEXT])
    lmstudio.generate(model, sentences=1, max_words=5)


@kernel
def _start_numba() -> int:
    """Return 0. This kernel initializes numba and exposes the path of its cache."""
    return 0


def _get_marker_path() -> Path | None:
    """Return the path of the completion marker, which is in numba's cache so both are cleared together."""
    directory = None if numba.config.DISABLE_JIT else open_cache(_start_numba)
    return Path(directory, "warmed-up") if directory else None


def _compute_fingerprint() -> str:
    """Hash the versions and source modification times that invalidate numba's cache."""
    sources = sorted(Path(lmstudio.__file__).parent.glob("core/**/*.py"))
    components = [sys.version, numba.__version__, *(source.stat().st_mtime_ns for source in sources)]
    return hashlib.sha256(repr(components).encode()).hexdigest()


if __name__ == "__main__":
    warm_up()
