"""The options of a clustering."""

from dataclasses import dataclass
from typing import Literal, SupportsIndex

from lmstudio.core.errors import OptionError
from lmstudio.core.options import Settings, option
from lmstudio.core.serialization.stored_names import serialized, stored

MAX_TOPICS = 1000


@serialized("stop_words ignore min_count lambda_ seed encoder lemmas")
@dataclass(frozen=True)
class WordOptions(Settings):
    """The options for vocabulary selection and smoothing."""

    stop_words: tuple[str, ...] = option(
        (), "Languages or files of stop words, or none; by default the text's languages.", label="Stop lists"
    )
    ignore: tuple[str, ...] = option((), "Further words to leave out.", label="Ignored words")
    min_count: int | None = option(
        None,
        "Leave out words seen fewer times than this; in textbook mode, 4 from 50 documents up.",
        label="Minimum count",
        least=1,
    )
    lambda_: float | None = option(
        None,
        "Added to each word's count in each topic; chosen from the data, or 1 in textbook mode.",
        least=0,
        most=1e6,
    )
    seed: int = option(0, "The same documents and seed give the same result.", least=0)
    encoder: str = option(
        "auto",
        "The sentence encoder: none, english, multilingual or a folder; auto uses one where words are few.",
    )
    lemmas: str = option("auto", "Count a word's forms as one: auto, none, or a language.")

    def __post_init__(self) -> None:
        for name in ("stop_words", "ignore"):
            value = getattr(self, name)
            is_collection = isinstance(value, tuple | list | set | frozenset)
            object.__setattr__(self, name, tuple(sorted(map(str, value if is_collection else [value]))))
        super().__post_init__()


@stored("TopicOptions", "starts textbook start tolerance max_iterations whole_documents subtopics keep_names")
@dataclass(frozen=True)
class TopicOptions(WordOptions):
    """The options for unsupervised clustering."""

    starts: int | None = option(
        None, "How many starts to try; by default more on small corpora.", least=1, most=100
    )
    textbook: bool = option(
        False,
        "Plain EM on all words, with no search; give text that is already tokenised as whitespace tokens.",
    )
    start: Literal["modulo", "random"] = option(
        "modulo",
        "In textbook mode, document i starts in topic i mod k, or at random.",
        label="Textbook start",
    )
    tolerance: float | None = option(
        None, "Plain EM stops when it gains less than this per word: 1e-5, or 1e-7 in textbook mode.", least=0
    )
    max_iterations: int = option(
        200, "Plain EM stops after this many iterations.", label="Most iterations", least=1
    )
    whole_documents: bool = option(False, "Give a long document one topic, and do not cut it into passages.")
    subtopics: bool = option(True, "Give a topic subtopics if its own documents have structure.")
    keep_names: bool = option(
        False, "Count the names of characters in long documents that are cut into passages."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.start == "random" and not self.textbook:
            raise OptionError("a random start is for textbook mode only")
        if self.lambda_ is not None and self.lambda_ < 1e-9 and not self.textbook:
            raise OptionError(
                "`lambda_` must be at least 1e-09 without `textbook`: 0 makes new words impossible"
            )
        if self.textbook and not {self.encoder, self.lemmas} <= {"auto", "none"}:
            raise OptionError("textbook mode counts the words as they are, with no `encoder` and no `lemmas`")
        if self.starts is not None and self.textbook:
            raise OptionError("textbook mode has one start; change the seed to try another")

    @property
    def fixed_lambda(self) -> float | None:
        """The smoothing constant, or None if it is selected from the data."""
        return 1.0 if self.textbook and self.lambda_ is None else self.lambda_

    @property
    def effective_tolerance(self) -> float:
        return (1e-7 if self.textbook else 1e-5) if self.tolerance is None else self.tolerance


def check_topic_count(k: object) -> None:
    """Raise OptionError unless `k` is an integer from 1 to MAX_TOPICS."""
    if isinstance(k, bool) or not isinstance(k, SupportsIndex) or not 1 <= k.__index__() <= MAX_TOPICS:
        raise OptionError(
            f"the number of topics is auto or a whole number from 1 to {MAX_TOPICS:,}, not {k!r}"
        )
