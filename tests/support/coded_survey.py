"""A generated survey whose answers mention known themes, for the tests of coding."""

import random

import polars as pl
from support.tiny_encoder import WORDS

CODEBOOK = {"Battery": "charging", "Price": "cost, expensive", "Screen": "display"}
_PHRASES = {
    "Battery": ("battery drains", "slow charging", "weak battery"),
    "Price": ("high price", "too expensive", "hidden cost"),
    "Screen": ("dim screen", "cracked display", "small screen"),
    None: ("ink cartridges leak", "ink cartridges run dry", "loud motor", "rude courier"),
}
_FILLERS = (
    "honestly",
    "sadly",
    "again",
    "today",
    "overall",
    "mostly",
    "somehow",
    "lately",
    "indeed",
    "clearly",
)


def build_survey(count=150, seed=0):
    """Return a frame with the columns id, region and answer, and the set of true codes for each row."""
    rng, answers, true_codes = random.Random(seed), [], []
    for _ in range(count):
        codes = rng.sample(list(CODEBOOK), rng.choice((0, 1, 1, 2)))
        phrases = [rng.choice(_PHRASES[code]) for code in codes or [None]]
        answers.append(f"{' '.join(rng.sample(_FILLERS, 2))} {' and '.join(phrases)}")
        true_codes.append(set(codes))
    regions = ["North" if "Price" in codes or rng.random() < 0.2 else "South" for codes in true_codes]
    ids = [f"r{row}" for row in range(count)]
    return pl.DataFrame({"id": ids, "region": regions, "answer": answers}), true_codes


def build_field_texts(count, fields=("food", "health", "sport"), seed=0):
    """Return texts for the tiny encoder, their sets of fields, and a codebook with none of their words."""
    rng = random.Random(seed)
    true_codes = [set(rng.sample(fields, rng.choice((1, 2)))) for _ in range(count)]
    texts = [
        " ".join(word for field in sorted(codes) for word in rng.sample(WORDS[field][6:], 3))
        for codes in true_codes
    ]
    return texts, true_codes, {field: " ".join(WORDS[field][:6]) for field in fields}
