"""Writes small corpora with known topics."""

import csv
import random

WORDS = {
    "food": "oven flour bake salt dough sugar",
    "health": "doctor patient dose fever nurse clinic",
    "sport": "goal match team coach score league",
}
SIZES = {"food": 12, "health": 10, "sport": 8}


def write_topic_directory(directory, seed=0):
    """Write one subdirectory per label. By size, topics 1, 2 and 3 are food, health and sport."""
    rng = random.Random(seed)
    for label, words in WORDS.items():
        (directory / label).mkdir(parents=True)
        for number in range(SIZES[label]):
            text = " ".join(rng.choices([*words.split(), "the", "and"], k=40))
            (directory / label / f"{number:02}.txt").write_text(text, encoding="utf-8")
    return directory


LIKED = "What did you like?"
DISLIKED = "What did you dislike?"


def _sample_text(rng, topic, length):
    return " ".join(rng.choices(WORDS[topic].split(), k=length))


def write_yearly_directory(directory):
    """Write two files a year, with health replacing sport after 2000.

    Topics 1, 2 and 3 are food, sport and health.
    """
    rng = random.Random(0)
    directory.mkdir()
    for year in range(1981, 2011):
        for topic in ("food", "health" if year > 2000 else "sport"):
            (directory / f"{year}-{topic}.txt").write_text(_sample_text(rng, topic, 30), encoding="utf-8")
    return directory


def write_survey(path):
    """Write a CSV survey whose regions do not differ, with 10% blank answers.

    Topics 1, 2 and 3 are food, health and sport.
    """
    rng = random.Random(0)
    topics = ["food"] * 4 + ["health"] * 3 + ["sport"] * 2 + [None]
    rows = [
        (
            region,
            f"0{1 + index % 9}/0{1 + number}/2024",
            _sample_text(rng, topic, 8) if topic else "",
            _sample_text(rng, "food", 8),
        )
        for number, region in enumerate(["South", "North", "East"] * 2)
        for index, topic in enumerate(topics)
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("Region", "Date", LIKED, DISLIKED), *rows])
    return path
