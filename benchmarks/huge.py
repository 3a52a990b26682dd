"""Benchmark one training run on over 500M words within 4 GB. It needs about 45 GB of disk."""

from concurrent.futures import ThreadPoolExecutor, wait

from bounded import compile_kernels, run_training
from harness import format_run
from texts import count_words, prepare_replicated_text

from lmstudio.core.runtime.scratch import get_free_disk_bytes, get_scratch_directory


def run(bench):
    text, model = prepare_replicated_text(bench, 39), bench.scratch / "huge.lmmodel"
    compile_kernels(bench)
    initial_free_bytes = min_free_bytes = get_free_disk_bytes()
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(run_training, bench, text, "4G", model)
        while wait([training], 0.5).not_done:
            min_free_bytes = min(min_free_bytes, get_free_disk_bytes())
    peak_gigabytes = (initial_free_bytes - min_free_bytes) / 1e9
    disk_summary = f"peak disk usage in {get_scratch_directory()}: {peak_gigabytes:.1f} GB"
    bench.report(f"{count_words(text):,} words in 4G", f"{format_run(training.result())}; {disk_summary}")
    bench.report("its model file", f"{model.stat().st_size / 1e9:.1f} GB")
    model.unlink()
