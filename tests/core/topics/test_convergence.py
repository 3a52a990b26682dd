"""Tests the traces that the convergence chart plots."""

import random

import numpy as np
import pytest
from support.synthetic_corpora import WORDS

import lmstudio
from lmstudio.core.topics.training import run_random_baseline


@pytest.mark.parametrize("seed", range(16))
def test_search_and_em_traces_are_monotonic(seed):
    rng = random.Random(seed)
    words = " ".join(WORDS.values()).split()
    texts = [
        " ".join(rng.choices(words[start : start + 9], k=rng.randint(1, 12)))
        for start in rng.choices(range(10), k=rng.choice([6, 20, 70]))
    ]
    options = {"textbook": seed % 2 == 0, "pins": {0: "held"} if seed % 3 == 0 else None, "seed": seed}
    options["lambda_"] = rng.choice([None, 0.01, 3, *[0] * options["textbook"]])
    clustering = lmstudio.cluster(lmstudio.from_texts(texts), rng.randint(2, 5), **options)
    convergence = clustering.convergence
    for trace in (*convergence.traces, run_random_baseline(clustering, seed)):
        for curve in (trace.search, convergence.get_series(trace, "objective")):
            assert np.all(np.diff(curve) > -1e-7)
    assert convergence.traces[convergence.best_index].iterations > 1
