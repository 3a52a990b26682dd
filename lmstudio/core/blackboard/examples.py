"""Initial setups of the boards: English and Hebrew examples, saved state and corpus excerpts."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import fields, replace
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from lmstudio.core.blackboard.board_text import MAX_LINE_WORDS, MAX_WORDS
from lmstudio.core.blackboard.em_board import MAX_DOCUMENTS, MAX_EM_WORDS
from lmstudio.core.blackboard.setups import (
    BackoffSetup,
    BoardViewState,
    DomainsSetup,
    EmSetup,
    HiddenTopicSetup,
    InterpolationSetup,
    NgramSetup,
    OneLambdaSetup,
    Setup,
)
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.messages import format_count
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.sentences import Sentences
from lmstudio.core.tokenization.tokenizer import join_words

_PRIORS = ("", "3/5", "2/5")
_WORD_PROBABILITIES = (("1/2", "1/10"), ("3/10", "1/10"), ("1/10", "1/2"), ("1/10", "3/10"))

_EXCERPT_DOCUMENTS = 12
_EXCERPT_WORDS = 6
_MAX_SCANNED_WORDS = 2000
_HELD_OUT_INTERVAL = 5
_MAX_HELD_OUT_LINES = 4


def _create_setups(texts: dict[str, str]) -> dict[str, Setup]:
    lines = {name: text.replace(", ", "\n") for name, text in texts.items()}
    words = zip(texts["words"].split(), _WORD_PROBABILITIES, strict=True)
    setups: list[Setup] = [
        BackoffSetup(lines["training"], texts["unseen"]),
        OneLambdaSetup(lines["training"], lines["held out"], texts["unseen"]),
        InterpolationSetup(lines["training"], lines["held out"], texts["seen"]),
        DomainsSetup(lines["medical"], lines["general"], lines["notes"], texts["note"]),
        HiddenTopicSetup((_PRIORS, *((word, *row) for word, row in words)), texts["document"]),
        EmSetup(lines["documents"]),
    ]
    return {setup.name: setup for setup in setups}


EXAMPLES = {
    "english": _create_setups(
        {
            "training": "boy ate apple, boy ate banana, girl ate apple, boy drank water, dog drank water, "
            "dog ate bone",
            "unseen": "boy water",
            "seen": "boy ate apple",
            "held out": "girl ate banana, dog ate bone, boy drank, dog ate boy",
            "medical": "the patient has fever, the patient has pain, the doctor treats fever",
            "general": "the boy has a dog, the girl has a ball, the dog likes the ball",
            "notes": "the patient has fever, the girl has pain, the doctor treats a patient",
            "note": "the patient has a fever",
            "words": "ball goal vote law",
            "document": "ball goal vote",
            "documents": "ball goal ball team, goal team team ball, ball goal vote team, "
            "vote law vote party, law party party vote, law vote ball party",
        }
    ),
    "hebrew": _create_setups(
        {
            "training": "הילד אכל תפוח, הילד אכל בננה, הילדה אכלה תפוח, הילד שתה מים, "
            "הכלב שתה מים, הכלב אכל עצם",
            "unseen": "הילד מים",
            "seen": "הילד אכל תפוח",
            "held out": "הילדה אכלה בננה, הכלב אכל עצם, הכלב שתה, הילד אכל",
            "medical": "החולה קיבל תרופה, החולה קיבל זריקה, הרופא נתן תרופה",
            "general": "הילד קיבל כדור חדש, אבא נתן כדור, הילד ראה כלב",
            "notes": "החולה קיבל תרופה, הילד קיבל זריקה, הרופא ראה כלב",
            "note": "הילד קיבל תרופה",
            "words": "כדור שער קול חוק",
            "document": "כדור שער קול",
            "documents": "כדור שער כדור קבוצה, שער קבוצה קבוצה כדור, כדור שער קול קבוצה, קול חוק קול מפלגה, "
            "חוק מפלגה מפלגה קול, חוק קול כדור מפלגה",
        }
    ),
}


def get_example(name: str, language: str) -> Setup:
    """Return the example setup of the board `name` in `language`."""
    for parameter, value, choices in (("language", language, EXAMPLES), ("name", name, EXAMPLES["english"])):
        if value not in choices:
            raise OptionError(f"`{parameter}` must be one of {', '.join(choices)}, not {value!r}")
    return EXAMPLES[language][name]


def detect_language(setup: Setup) -> Literal["english", "hebrew"]:
    """Return "hebrew" if the text of `setup` has a Hebrew letter, or else "english"."""
    text = setup.document if isinstance(setup, HiddenTopicSetup) else setup.text
    return "hebrew" if re.search("[א-ת]", text) else "english"


def restore_boards(saved_state: Mapping[str, Any]) -> tuple[BoardViewState, dict[str, Setup]]:
    """Return the view state and setups in `saved_state`, with defaults for missing or invalid entries."""
    view_state = saved_state.get("shown")
    if not isinstance(view_state, BoardViewState) or view_state.board not in EXAMPLES.get(
        view_state.language, {}
    ):
        view_state = BoardViewState()
    examples = EXAMPLES[view_state.language].items()
    return view_state, {
        name: saved_state[name] if isinstance(saved_state.get(name), type(default)) else default
        for name, default in examples
    }


def apply_settings(setup: Setup, name: str, settings: Mapping[str, Any]) -> Setup:
    """Return `setup` with `settings`, each cast to its field's type. `name` is the board's, for errors."""
    defaults = {field.name: getattr(setup, field.name) for field in fields(setup)}
    if unknown_keys := settings.keys() - defaults.keys():
        raise OptionError(f"the board {name} has no `{min(unknown_keys)}`")
    try:
        setup = replace(setup, **{key: _cast_like(defaults[key], value) for key, value in settings.items()})
        setup.validate()
    except (TypeError, ValueError) as error:
        arguments = ", ".join(f"{key}={value!r:.60}" for key, value in settings.items())
        raise OptionError(f"the board {name} cannot take {arguments} ({error})") from None
    return setup


def _cast_like(template: Any, value: Any) -> Any:
    if isinstance(template, tuple):
        return tuple(_cast_like(template[0] if template else 0, element) for element in value)
    return type(template)(value)


def insert_corpus_excerpt(setup: Setup, sentences: Sentences) -> tuple[Setup, str]:
    """Return `setup` with its text taken from `sentences`, and a summary of the excerpt.

    A corpus that exceeds the size limits of the board is truncated or sampled.
    """
    if not sentences.sentence_count:
        raise InputError("the corpus has no words")
    if isinstance(setup, EmSetup):
        documents, summary = _sample_documents(sentences)
        # Without smoothing, a word unique to one document would lock it in its initial topic.
        lambda_ = setup.lambda_ if summary.startswith("Took all") else "1"
        return replace(setup, text=_join_lines(documents), start=(), steps=2, lambda_=lambda_), summary
    if not isinstance(setup, NgramSetup | DomainsSetup):
        raise OptionError(f"the board {setup.name} samples its documents and accepts no `source`")
    lines = _extract_word_lists(sentences, sentences.sentence_starts[: MAX_WORDS + 1], MAX_LINE_WORDS)
    # Reserve half of the word limit for editing, unless the whole corpus fits.
    word_limit = MAX_WORDS if len(sentences.tokens) <= MAX_WORDS else MAX_WORDS // 2
    lines = [
        line
        for line, word_count in zip(lines, accumulate(map(len, lines)), strict=True)
        if word_count <= word_limit
    ]
    summary = (
        "Took "
        + ("all" if len(lines) == sentences.sentence_count else "the first")
        + f" {format_count(len(lines), 'sentence')}"
    )
    vocabulary = {word for line in lines for word in line}
    # Retain the current sentence if the new vocabulary covers it.
    sentence = (
        setup.sentence
        if _is_in_vocabulary(setup.sentence, vocabulary)
        else " ".join(min(lines, key=len)[:_EXCERPT_WORDS])
    )
    if isinstance(setup, BackoffSetup):
        return replace(setup, text=_join_lines(lines), sentence=sentence, candidate="", draws=0), summary
    if _is_in_vocabulary(setup.held_out, vocabulary):
        return replace(setup, text=_join_lines(lines), sentence=sentence, steps=0), summary
    held_out_indices = range(_HELD_OUT_INTERVAL - 1, len(lines), _HELD_OUT_INTERVAL)[:_MAX_HELD_OUT_LINES]
    training, held_out = (
        _join_lines([line for index, line in enumerate(lines) if (index in held_out_indices) == is_held_out])
        for is_held_out in (False, True)
    )
    return replace(
        setup, text=training, held_out=held_out, sentence=sentence, steps=0
    ), f"{summary}, and held out {len(held_out_indices)}"


def _is_in_vocabulary(text: str, vocabulary: set[str]) -> bool:
    return bool(text.split()) and vocabulary.issuperset(text.lower().split())


def _sample_documents(sentences: Sentences) -> tuple[list[list[str]], str]:
    """Return word lists for the EM board, and a summary. A single document is split into sentences."""
    starts = np.unique(sentences.sentence_starts[sentences.document_starts])
    starts = starts if len(starts) > 2 else sentences.sentence_starts
    document_count = len(starts) - 1
    if (
        document_count <= MAX_DOCUMENTS
        and starts[-1] <= MAX_EM_WORDS
        and np.diff(starts).max() <= MAX_LINE_WORDS
    ):
        return _extract_word_lists(
            sentences, starts, MAX_LINE_WORDS
        ), f"Took all {format_count(document_count, 'document')}"
    indices = np.unique(np.linspace(0, document_count - 1, _EXCERPT_DOCUMENTS).round().astype(int))
    documents = [
        _extract_word_lists(sentences, starts[index : index + 2], _MAX_SCANNED_WORDS)[0] for index in indices
    ]
    document_frequencies = Counter(word for document in documents for word in set(document))

    def select_informative_words(document: list[str]) -> list[str]:
        """Prefer words of medium document frequency, then long words, which are rarely stop words."""
        counts = Counter(document)
        ranked_words = sorted(
            counts,
            key=lambda word: (
                not 2 <= document_frequencies[word] <= max(len(documents) // 3, 2),
                -min(len(word), 5),
                -counts[word],
            ),
        )
        return ranked_words[:_EXCERPT_WORDS]

    return list(
        map(select_informative_words, documents)
    ), f"Took a few words from each of {len(documents)} of its {document_count:,} documents"


def _extract_word_lists(sentences: Sentences, starts: np.ndarray, max_length: int) -> list[list[str]]:
    ends = np.minimum(starts[1:], starts[:-1] + max_length)
    words = sentences.vocabulary.words
    return [
        words.gather(sentences.tokens[start:stop]).to_list()
        for start, stop in zip(starts, ends, strict=False)
    ]


def _join_lines(lines: list[list[str]]) -> str:
    return "\n".join(join_words(line, TokenOptions()) for line in lines)
