"""Prepare the benchmark texts, tokenized once for all tools."""

import gzip
import re
import sys
import zlib
from collections import Counter
from pathlib import Path

GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
_TOKEN = re.compile(r"[a-z0-9]+(?:'[a-z]+)?|[.,;:!?()]")


def prepare_large_text(bench):
    """Return the training and test files of 20 Newsgroups with Debian's dict-gcide.

    Every ninth block of 200 sentences is held out.
    """
    train, test = bench.scratch / "large.train.txt", bench.scratch / "large.test.txt"
    if not test.exists():
        if not GCIDE.exists():
            sys.exit("the large text needs the package dict-gcide")
        texts = [path.read_bytes() for path in sorted(bench.data("20news").glob("*/*"))]
        lines = []
        for text in [*texts, gzip.decompress(GCIDE.read_bytes())]:
            sentences = re.split(r"\n\s*\n|(?<=[a-z]{3}[.!?])\s", text.decode("latin-1").lower())
            lines += filter(None, (" ".join(_TOKEN.findall(sentence)) for sentence in sentences))
        for path, is_test in ((train, False), (test, True)):
            path.write_text(
                "".join(f"{line}\n" for i, line in enumerate(lines) if (i // 200 % 9 == 4) == is_test)
            )
    return train, test


def prepare_small_text(bench):
    """Return the Penn Treebank's training and test files, with <unk> renamed because lmplz rejects it."""
    paths = []
    for part in ("train", "test"):
        paths.append(bench.scratch / f"small.{part}.txt")
        paths[-1].write_text((bench.data("ptb") / f"ptb.{part}.txt").read_text().replace("<unk>", "UNK"))
    return paths


def prepare_replicated_text(bench, copies):
    """Return a file with `copies` perturbed copies of the large training text."""
    path = bench.scratch / f"large times {copies}.txt"
    if not path.exists():
        with path.with_suffix(".part").open("w") as out:
            out.writelines(generate_perturbed_copies(prepare_large_text(bench)[0].read_text(), copies))
        path.with_suffix(".part").rename(path)
    return path


def generate_perturbed_copies(text, copies):
    """Yield `copies` of `text` with most rare words respelled, so that the n-gram types keep growing."""
    tokens = re.split(r"(\s+)", text)
    counts = Counter(tokens)
    rare_words = [word for word, count in counts.items() if count < len(tokens) / 2000 and word.isalpha()]
    for copy in range(copies):
        replacements = {
            word: word + chr(96 + copy % 26 + (copy > 25)) * (2 + copy // 26)
            for word in rare_words
            if copy and zlib.crc32(f"{word}{copy}".encode()) % 4
        }
        yield "".join([replacements.get(token, token) for token in tokens])


def count_words(path):
    with path.open("rb") as file:
        return sum(len(line.split()) for line in file)
