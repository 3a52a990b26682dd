"""Benchmark how time and memory per word scale when the input is ten times larger."""

from harness import format_run
from texts import count_words, generate_perturbed_copies, prepare_large_text, prepare_replicated_text

COPIES = 10
DOCUMENTS = 200_000


def run(bench):
    text, _ = prepare_large_text(bench)
    larger = prepare_replicated_text(bench, COPIES)
    options = "--tokens", "whitespace", "--order", 5, "-o", bench.scratch / "growth.lmmodel"
    _compare_scaling(
        bench,
        "training a 5-gram",
        [(count_words(path), ("train", path, *options)) for path in (text, larger)],
    )

    posts = [" ".join(path.read_text("latin-1").split()) for path in sorted(bench.data("20news").glob("*/*"))]
    lines = "".join(generate_perturbed_copies("\n".join(posts) + "\n", -(-DOCUMENTS // len(posts)))).split(
        "\n"
    )
    runs = []
    for size in (DOCUMENTS // COPIES, DOCUMENTS):
        path = bench.scratch / f"{size} documents.txt"
        path.write_text("\n".join(lines[:size]), "utf-8")
        runs.append((count_words(path), ("cluster", path, "--documents", "lines", "-k", 20)))
    _compare_scaling(bench, f"clustering {DOCUMENTS:,} documents", runs)


def _compare_scaling(bench, title, runs):
    (small_word_count, small), (large_word_count, large) = (
        (words, bench.measure_medians(lambda line=line: bench.lmstudio(*line))[0]) for words, line in runs
    )
    time_ratio = (large.seconds / large_word_count) / (small.seconds / small_word_count)
    memory_ratio = (large.peak_bytes / large_word_count) / (small.peak_bytes / small_word_count)
    bench.report(title, f"for each word, {time_ratio:.2f}x the time and {memory_ratio:.2f}x the memory")
    bench.report(
        "",
        f"{small_word_count:,} words: {format_run(small)}; {large_word_count:,} words: {format_run(large)}",
    )
