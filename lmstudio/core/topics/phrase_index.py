"""An index of the short phrases in a sample of documents, from which topic names are selected."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl

from lmstudio.core.arrays import BoolArray, FloatArray, IntArray
from lmstudio.core.tokenization.lemmatizer import lemmatize_words
from lmstudio.core.tokenization.tokenizer import LocatedText, tokenize_with_offsets
from lmstudio.core.topics.noise_filter import mask_noise
from lmstudio.core.topics.topic_model import TopicModel

_MAX_TOKENS = 5
_MAX_WORDS = 3
_MAX_SPELLING_SAMPLES = 60
# The function words that can occur inside a phrase. A fixed list keeps ignored words out of names.
_CONNECTORS = """
- of for to in on at with from by and or not a an the my up is was isn't hasn't didn't doesn't still
של על עם את לא de du des la le à del di da der von für und van av の
"""
# Particles that can end a phrase, as in "top up", if they follow this fraction of the word's occurrences.
_PARTICLES = ("up", "ups", "out", "off", "down")
_MIN_PARTICLE_FRACTION = 0.5
# A word that follows one of _VERB_MARKERS, or precedes one of _OBJECT_STARTERS, is probably no noun.
_VERB_MARKERS = """
to i we you he she they it is are was were be been not can will would could should has have had how so
too very still don't doesn't didn't isn't can't won't ( [
"""
_OBJECT_STARTERS = (
    "a an the my your his her its our their this that it me him us them you i he she we they את"
)
# Words that are not on the stop lists, but make a phrase vague or a fragment of a sentence.
_VAGUE_WORDS = """
please ago try tried trying need needs want wants use using used get gets getting got make makes made
take takes put come go let say says said told thing things way lot bit little able like know think see seems
יכול יכולה יכולים אפשר צריך צריכה רוצה אמר אמרה רבה רבים ביותר אחרים
"""
# Japanese and Korean have no lemmas. This matches their inflected words and endings, and single letters.
_ENDING_PATTERN = (
    r"^[\p{Hiragana}ー]+$|^\p{Han}\p{Hiragana}+$|^[^\p{Han}\p{Hangul}]$|"
    r"\p{Hangul}(?:[다요죠며게]|[어아해워려와돼]서|는데|지만|[하되있없않]\p{Hangul})$"
)
_KOREAN_PARTICLE = re.compile(r"(?<=[가-힣]{2})(?:에서|으로|에게|에는|까지|부터|[은는이가을를에의도와과로])$")
_HEBREW_PREFIX = re.compile("ו?ש?[בלמכ]?")
# A spelling's count is multiplied by these for each connector, and for the plural of a single English word.
_CONNECTOR_WEIGHT = 0.4
_PLURAL_WEIGHT = 4
# The weight of an occurrence in capitals that is too long for an acronym.
_HEADING_WEIGHT = 0.01
_MAX_ACRONYM_LENGTH = 5
# The factor for the noun score of a Hebrew word that never has the article or the preposition ב.
_UNPREFIXED_WEIGHT = 0.3


@dataclass(frozen=True, eq=False)
class PhraseIndex:
    """The phrases of `texts`. Occurrences with the same content words, in any order or form, are one phrase.

    `words[p]` has the content words of phrase p, as indices of one-word phrases, padded with -1.
    The one-word phrases come first, and `word_rows` has their rows in the model. `occurrences` has the
    columns `phrase`, `document`, `is_initial`, `connectors`, and the token indices `start` and `stop`.
    `phrases` and `documents` list each distinct pair. `noun_scores[p]`, from 0 to 1, is the fraction of
    occurrences that look like a noun phrase, judged by the adjacent tokens.
    """

    texts: pl.Series
    located: LocatedText
    words: IntArray
    word_rows: IntArray
    occurrences: pl.DataFrame
    phrases: IntArray
    documents: IntArray
    noun_scores: FloatArray
    connector_counts: FloatArray

    @classmethod
    def from_texts(cls, texts: pl.Series, model: TopicModel) -> PhraseIndex:
        """Index the phrases of `texts` whose content words are in the vocabulary of `model`."""
        texts = mask_noise(texts)
        located = tokenize_with_offsets(texts, model.options)
        sentences, forms = located.sentences, located.sentences.vocabulary.words
        form_rows = model.lookup_rows(sentences.vocabulary)
        form_terms = _map_terms(forms, form_rows)
        terms = np.append(form_terms[sentences.tokens], np.full(_MAX_TOKENS, -1))
        token_count = len(sentences.tokens)

        def match_tokens(words: str) -> BoolArray:
            is_match = forms.str.to_lowercase().is_in(words.split()).to_numpy()
            return np.append(is_match[sentences.tokens], np.zeros(_MAX_TOKENS, bool))

        is_content, is_connector = terms >= 0, match_tokens(_CONNECTORS) & (terms < 0)
        is_open = is_content | match_tokens(_OBJECT_STARTERS)
        follows_marker = np.append(False, match_tokens(_VERB_MARKERS))
        noun_weights = _weight_hebrew_nouns(forms, form_terms)[sentences.tokens]
        sentence_ends = np.repeat(sentences.sentence_starts[1:], np.diff(sentences.sentence_starts))
        is_initial = np.diff(sentence_ends, prepend=0) > 0
        documents = np.repeat(np.arange(len(texts)), np.diff(sentences.document_token_offsets))
        starts, frames = np.flatnonzero(is_content[:token_count]), []
        for length in range(1, _MAX_TOKENS + 1):
            last = starts + length - 1
            starts = starts[(last < sentence_ends[starts]) & (is_content | is_connector)[last]]
            window = np.pad(
                terms[starts[:, None] + np.arange(length)], ((0, 0), (0, _MAX_WORDS)), constant_values=-1
            )
            window = -np.sort(-window, axis=1)
            is_repeated = ((window[:, 1:] == window[:, :-1]) & (window[:, 1:] >= 0)).any(axis=1)
            is_valid = is_content[starts + length - 1] & (window[:, _MAX_WORDS] < 0) & ~is_repeated
            stops = starts + length
            columns = {
                "key": (window[:, :_MAX_WORDS] + 1) @ (1 << 20 * np.arange(_MAX_WORDS)),
                "document": documents[starts],
                "start": starts,
                "stop": stops,
                "is_initial": is_initial[starts],
                "connectors": length - (window >= 0).sum(axis=1),
                "noun_score": (~is_open[stops] | (stops == sentence_ends[starts]))
                * ~(follows_marker[starts] & (length == 1))
                * noun_weights[starts],
            }
            frames.append(pl.DataFrame(columns).filter(is_valid))
        is_word = pl.col("key") < 1 << 20
        occurrences = pl.concat(frames).filter(is_word | (pl.col("document").n_unique().over("key") > 1))
        keys, phrases = np.unique(occurrences["key"].to_numpy(), return_inverse=True)
        occurrences = occurrences.with_columns(phrase=phrases)
        word_keys = keys[:, None] >> 20 * np.arange(_MAX_WORDS) & (1 << 20) - 1
        pairs = occurrences.select("phrase", "document").unique()
        means = (
            occurrences.group_by("phrase")
            .agg(pl.mean("noun_score"), pl.col("connectors").mean(), pl.col("start").first())
            .sort("phrase")
        )
        return cls(
            texts,
            located,
            np.where(word_keys > 0, np.searchsorted(keys, word_keys), -1),
            form_rows[sentences.tokens[means["start"].to_numpy()[keys < 1 << 20]]],
            occurrences,
            pairs["phrase"].to_numpy(),
            pairs["document"].to_numpy(),
            means["noun_score"].to_numpy(),
            means["connectors"].to_numpy(),
        )

    def count_documents(self, is_selected: BoolArray) -> IntArray:
        """Return the number of documents with each phrase, among those where `is_selected` is true."""
        return np.bincount(self.phrases[is_selected[self.documents]], minlength=len(self.words))

    def find_documents(self, phrase: int) -> BoolArray:
        """Return a mask of the documents that contain `phrase`."""
        return np.bincount(self.documents[self.phrases == phrase], minlength=len(self.texts)) > 0

    def get_spelling(self, phrase: int, is_selected: BoolArray) -> str:
        """Return the usual spelling of `phrase` in the documents where `is_selected` is true."""
        rows = self.occurrences.filter(phrase=phrase)
        rows = rows.filter(is_selected[rows["document"].to_numpy()]).head(_MAX_SPELLING_SAMPLES)
        starts, ends = self.located.starts, self.located.ends
        weights: dict[str, float] = {}
        cased_counts: defaultdict[str, float] = defaultdict(float)
        particle_counts: Counter[str] = Counter()
        for text, start, stop, connectors, is_initial in rows.select(
            self.texts.gather(rows["document"]), "start", "stop", "connectors", "is_initial"
        ).iter_rows():
            spelling = _KOREAN_PARTICLE.sub("", " ".join(text[starts[start] : ends[stop - 1]].split()))
            weights[spelling.lower()] = weights.get(spelling.lower(), 0) + _CONNECTOR_WEIGHT**connectors
            cased_counts[
                spelling[0].lower() + spelling[1:] if is_initial and spelling[1:2].islower() else spelling
            ] += _HEADING_WEIGHT if spelling.isupper() and len(spelling) > _MAX_ACRONYM_LENGTH else 1
            particle = re.match(r"[ -](\w+)", text[ends[stop - 1] : ends[stop - 1] + 6].lower())
            if particle and particle[1] in _PARTICLES:
                particle_counts[particle[0]] += 1
        for singular in [spelling for spelling in weights if spelling.isascii() and spelling.isalpha()]:
            if singular + "s" in weights:
                weights[singular + "s"] *= _PLURAL_WEIGHT
        best = max(sorted(weights), key=weights.__getitem__)
        spelling = max(
            sorted(cased for cased in cased_counts if cased.lower() == best), key=cased_counts.__getitem__
        )
        has_particle = particle_counts.total() > max(_MIN_PARTICLE_FRACTION * len(rows), 1)
        return _strip_hebrew_prefix(spelling) + (particle_counts.most_common(1)[0][0] if has_particle else "")


def _map_terms(forms: pl.Series, rows: IntArray) -> IntArray:
    """Return an id for each of `forms`, shared by the forms of a word, or -1 if it cannot be in a name.

    `rows` has each form's row in the model, or a negative value.
    """
    stems = [_KOREAN_PARTICLE.sub("", form) if "가" <= form[0] <= "힣" else None for form in forms]
    keys = pl.Series(stems, dtype=pl.String).fill_null(pl.Series(rows).cast(pl.String))
    is_excluded = (rows < 0) | (
        forms.str.contains(_ENDING_PATTERN) | forms.is_in(_VAGUE_WORDS.split())
    ).to_numpy()
    return np.where(is_excluded, -1, keys.rank("dense").to_numpy().astype(np.int64))


def _weight_hebrew_nouns(forms: pl.Series, terms: IntArray) -> FloatArray:
    """Return _UNPREFIXED_WEIGHT for Hebrew `forms` whose term shows no sign of a noun, and else 1."""
    is_hebrew = forms.str.contains(r"^\p{Hebrew}").to_numpy()
    form_terms = dict(zip(forms.filter(is_hebrew), terms[is_hebrew].tolist(), strict=True))
    nouns = [
        term for form, term in form_terms.items() if form[0] in "הב" and form_terms.get(form[1:]) == term
    ]
    return np.where(is_hebrew & ~np.isin(terms, nouns), _UNPREFIXED_WEIGHT, 1.0)


def _strip_hebrew_prefix(spelling: str) -> str:
    """Remove the conjunction and preposition that the first word of `spelling` has and its lemma lacks."""
    if not (match := _HEBREW_PREFIX.match(spelling)) or not match[0]:
        return spelling
    lemma_start = lemmatize_words(pl.Series(spelling.split()[:1]), ["hebrew"])[0][:2]
    suffixes = (spelling[length:] for length in range(match.end() + 1))
    starts = lemma_start, "ה" + lemma_start
    return next((suffix for suffix in suffixes if suffix.startswith(starts)), spelling)
