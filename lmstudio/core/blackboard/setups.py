"""The user's input on each board. Numbers are stored as text, so they remain exact."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

from lmstudio.core.serialization.stored_names import stored
from lmstudio.core.serialization.validation import require_equal, require_one_of, require_range

MAX_ORDER, MAX_TOPICS, MAX_STEPS, MAX_SAMPLES, MAX_SAMPLE_LENGTH = 4, 4, 200, 200, 12


BACKOFF_METHODS = ("absolute", "add-one", "add-lambda", "kneser-ney")


@stored("BackoffBoard", "text sentence position candidate order discount method lambda_ matrix draws seed")
@dataclass(frozen=True)
class BackoffSetup:
    """Input of the back-off board. With `method` "absolute", a `discount` of 0 gives maximum likelihood.

    `position` is the index of the selected word in `sentence`, and `candidate` is an optional substitute for
    it. `matrix` shows the bigram counts. If `draws` is positive, `sentence` is being sampled and that many
    tokens have been drawn.
    """

    name: ClassVar[str] = "back-off"

    text: str
    sentence: str
    position: int = 1
    candidate: str = ""
    order: int = 2
    discount: str = "1/2"
    method: str = "absolute"
    lambda_: str = "1/10"
    matrix: bool = False
    draws: int = 0
    seed: int = 0

    def validate(self) -> None:
        require_range(self, "position", self.position, ge=0)
        require_range(self, "order", self.order, ge=1, le=MAX_ORDER)
        require_range(self, "draws", self.draws, ge=0)
        require_range(self, "seed", self.seed, ge=0)
        require_one_of(self, "method", self.method, BACKOFF_METHODS)


@stored("OneLambdaBoard", "text held_out sentence position weight steps")
@dataclass(frozen=True)
class OneLambdaSetup:
    """Input of the board that interpolates a bigram and a unigram.

    `weight` is the bigram's initial weight, and `steps` counts EM iterations.
    """

    name: ClassVar[str] = "one-lambda"

    text: str
    held_out: str
    sentence: str
    position: int = 1
    weight: str = "1/2"
    steps: int = 0

    def validate(self) -> None:
        require_range(self, "position", self.position, ge=0)
        require_range(self, "steps", self.steps, ge=0, le=MAX_STEPS)


@stored("InterpolationBoard", "text held_out sentence position weights steps buckets")
@dataclass(frozen=True)
class InterpolationSetup:
    """Input of the interpolation board.

    `weights` are the initial trigram, bigram and unigram weights, and `steps` counts EM iterations.
    """

    name: ClassVar[str] = "interpolation"

    text: str
    held_out: str
    sentence: str
    position: int = 2
    weights: tuple[str, str, str] = ("0.6", "0.3", "0.1")
    steps: int = 0
    buckets: bool = False

    def validate(self) -> None:
        require_equal(self, "len(weights)", len(self.weights), 3)
        require_range(self, "position", self.position, ge=0)
        require_range(self, "steps", self.steps, ge=0, le=MAX_STEPS)


@stored("DomainsBoard", "text general held_out sentence position weight steps")
@dataclass(frozen=True)
class DomainsSetup:
    """Input of the domains board.

    `text` is the medical text, `weight` is its model's initial weight, and `steps` counts EM iterations.
    """

    name: ClassVar[str] = "domains"

    text: str
    general: str
    held_out: str
    sentence: str
    position: int = 1
    weight: str = "0.5"
    steps: int = 0

    def validate(self) -> None:
        require_range(self, "position", self.position, ge=0)
        require_range(self, "steps", self.steps, ge=0, le=MAX_STEPS)


@stored("HiddenTopicBoard", "table document draws length seed")
@dataclass(frozen=True)
class HiddenTopicSetup:
    """Input of the hidden-topic board.

    Each row of `table` has a name and one number per topic: p(x) in the first row, then p(w|x) for each word.
    `draws` counts two per document: one for its topic and one for its words.
    """

    name: ClassVar[str] = "hidden-topic"

    table: tuple[tuple[str, ...], ...]
    document: str
    draws: int = 16
    length: int = 5
    seed: int = 7

    @property
    def topics(self) -> int:
        return len(self.table[0]) - 1

    def validate(self) -> None:
        require_range(self, "len(table)", len(self.table), gt=0)
        require_range(self, "topics", self.topics, ge=2, le=MAX_TOPICS)
        for index, row in enumerate(self.table):
            require_equal(self, f"len(table[{index}])", len(row), self.topics + 1)
        require_range(self, "draws", self.draws, ge=0, le=2 * MAX_SAMPLES)
        require_range(self, "length", self.length, ge=1, le=MAX_SAMPLE_LENGTH)
        require_range(self, "seed", self.seed, ge=0)


@stored("EmBoard", "text topics lambda_ start steps")
@dataclass(frozen=True)
class EmSetup:
    """Input of the EM board. `text` has one document per line.

    Document i is initially in topic `start[i]`, or in i mod `topics` if `start` is too short. `steps` counts
    alternating M and E steps, beginning with an M step.
    """

    name: ClassVar[str] = "em"

    text: str
    topics: int = 2
    lambda_: str = "0"
    start: tuple[int, ...] = ()
    steps: int = 2

    def validate(self) -> None:
        require_range(self, "topics", self.topics, ge=2, le=MAX_TOPICS)
        require_range(self, "steps", self.steps, ge=0, le=MAX_STEPS)


# The boards of one n-gram training text. They share typed text.
NgramSetup = BackoffSetup | OneLambdaSetup | InterpolationSetup
TwoModelSetup = OneLambdaSetup | DomainsSetup
Setup = NgramSetup | DomainsSetup | HiddenTopicSetup | EmSetup


@stored("BoardShown", "board language exercise formula")
@dataclass(frozen=True)
class BoardViewState:
    """The visible board, the language of the examples, whether answers are hidden and formulas shown."""

    board: str = BackoffSetup.name
    language: str = "english"
    is_exercise: bool = False
    shows_formula: bool = False


@dataclass(frozen=True)
class SetupChange:
    """A link action that assigns `values` to fields of the setup."""

    values: dict[str, Any]


@dataclass(frozen=True)
class EditTarget:
    """A link action that edits the setup field `field`, or its `cell` at (row, column)."""

    field: str
    cell: tuple[int, int] | None = None

    def get_text(self, setup: Setup) -> str:
        value = getattr(setup, self.field)
        if self.cell is None:
            return str(value)
        return str(value[self.cell[0]][self.cell[1]]) if self.cell[0] < len(value) else ""

    def apply_text(self, setup: Setup, text: str) -> Setup:
        """Return `setup` with the target set to `text`. A cell just below the table appends a row."""
        # An editor can briefly hold an unpaired surrogate, which cannot be saved.
        value: Any = text.encode(errors="replace").decode()
        if self.cell is not None:
            (row, column), table = self.cell, [list(cells) for cells in getattr(setup, self.field)]
            table += [["0"] * len(table[0])] * (row == len(table))
            table[row][column] = value
            value = tuple(map(tuple, table))
        updates: dict[str, Any] = {self.field: value}
        if self.field == "sentence":
            # Select the last word while the sentence is being edited, and stop sampling.
            updates["position"] = max(len(text.split()) - 1, 0)
            updates |= {"draws": 0} if isinstance(setup, BackoffSetup) else {}
        return replace(setup, **updates)


def propagate_text(
    target: Setup, previous: Setup, current: Setup, names: tuple[str, ...] = ("text", "held_out", "sentence")
) -> Setup:
    """Return `target` with each of the fields `names` that changed from `previous` to `current`.

    Only the n-gram boards share text with each other, and a sampled sentence is not shared.
    """
    are_ngram_setups = isinstance(target, NgramSetup) and isinstance(current, NgramSetup)
    if not are_ngram_setups and type(target) is not type(current):
        return target
    updates = {
        name: getattr(current, name)
        for name in names
        if hasattr(target, name) and getattr(current, name, "") != getattr(previous, name, "")
    }
    if isinstance(current, BackoffSetup) and current.draws:
        updates.pop("sentence", None)
    if "sentence" in updates:
        target = EditTarget("sentence").apply_text(target, updates["sentence"])
    return replace(target, **updates)


def is_same_exercise(first: Setup, second: Setup) -> bool:
    """Return whether two setups differ at most in the selected word, so that typed answers stay valid."""
    selection = {"position": 0, "candidate": ""}
    return vars(first) | selection == vars(second) | selection
