"""Searches a corpus for a typed phrase, optionally by lemma."""

from dataclasses import dataclass

from lmstudio.core.corpus.concordance import LineOrder
from lmstudio.core.corpus.corpus import Corpus
from lmstudio.core.corpus.search import Matches, find_query
from lmstudio.core.options import Settings, option
from lmstudio.core.progress import Progress, ignore_progress
from lmstudio.core.text.stop_lists import resolve_lemma_languages


@dataclass(frozen=True)
class SearchOptions(Settings):
    lemmas: str = option("none", "Find every form of each word: none, auto, or a language.")
    sort: LineOrder = option("text", "The order of the lines: as in the text, or by the words on one side.")
    window: int = option(5, "How many tokens away on each side a collocate may be.", least=1, most=100)


def search_phrase(
    corpus: Corpus, phrase: str, lemmas: str = "none", progress: Progress = ignore_progress
) -> Matches:
    """Return the matches of `phrase` in `corpus`, by lemma unless `lemmas` is "none"."""
    return find_query(
        corpus.sentences, phrase, corpus.options, resolve_lemma_languages(corpus, lemmas), progress
    )
