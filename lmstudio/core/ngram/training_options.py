"""Training options that are common to all smoothing methods."""

from dataclasses import dataclass

from lmstudio.core.errors import OptionError
from lmstudio.core.ngram.memory_budget import parse_memory
from lmstudio.core.ngram.rules import Form
from lmstudio.core.options import Settings, option

MAX_ORDER = 20


@dataclass(frozen=True)
class TrainingOptions(Settings):
    form: Form | None = option(
        None, "Whether lower orders serve only unseen words, or always add in. Each method has its default."
    )
    tune: bool = option(False, "Fit Lidstone's lambda or the discounts on held-out text.")
    min_count: int = option(1, "Words seen fewer times become <unk>.", label="Minimum count", least=1)
    max_words: int | None = option(
        None, "Keep this many of the commonest words; the rest become <unk>.", label="Most words", least=1
    )
    vocabulary_size: int | None = option(
        None,
        "Assume this many words in all, so that p(<unk>) is the probability of each unseen one.",
        label="Vocabulary size",
        least=1,
        most=1e15,
    )
    cutoffs: tuple[int, ...] = option(
        (),
        "Least counts for bigrams, trigrams and so on, such as 1,2; the last serves all higher orders.",
        label="Cut-offs",
        least=1,
        most=2e9,
    )
    markers: bool = option(
        True, "Start each sentence with <s> and predict its </s>.", label="Sentence markers"
    )
    memory: str | None = option(
        None, "The most memory to use, such as 4G; past it, work goes to disk. By default, what is free."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if list(self.cutoffs) != sorted(self.cutoffs):
            raise OptionError(
                f"`cutoffs` must be non-decreasing, not {','.join(map(str, self.cutoffs))}, "
                "because an n-gram requires its prefix and suffix"
            )
        if self.memory:
            parse_memory(self.memory)


def validate_order(order: int) -> None:
    if order not in range(1, 1 + MAX_ORDER):
        raise OptionError(f"the order must be 1 to {MAX_ORDER}, not {order}")
