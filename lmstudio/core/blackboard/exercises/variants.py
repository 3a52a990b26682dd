"""Seeded variants of an exercise, with different answers and the same amount of work."""

import random
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import count, cycle, islice, pairwise

from lmstudio.core.blackboard.board_text import (
    Ngram,
    PretokenizedText,
    count_training_ngrams,
    get_context,
    tokenize_lines,
    tokenize_words,
)
from lmstudio.core.blackboard.em_board import get_initial_assignments, parse_documents
from lmstudio.core.blackboard.exercises.questions import Exercise, create_exercise, get_order
from lmstudio.core.blackboard.generative_model import parse_mixture
from lmstudio.core.blackboard.setups import (
    BackoffSetup,
    DomainsSetup,
    EmSetup,
    HiddenTopicSetup,
    NgramSetup,
    Setup,
)
from lmstudio.core.blackboard.smoothers import MaximumLikelihoodSmoother, create_smoother
from lmstudio.core.errors import InputError
from lmstudio.core.notation.nodes import is_short_fraction
from lmstudio.core.progress import Progress
from lmstudio.core.tokenization.vocabulary import END, MARKERS, START

_PILOT_COUNT, _MAX_REJECTIONS, _MAX_WALKS = 60, 2000, 10
_MIN_LINE_COUNT, _MAX_SENTENCE_LENGTH = 8, 4
_WORD_REPLACEMENT_RATE = 0.4


def iter_variants(template: Setup, seed: int, progress: Progress) -> Iterator[Exercise]:
    """Yield variants of `template` until no further one is found.

    No two have the same answers, and all have the difficulty that is most frequent in a pilot sample. The
    sequence depends only on `template` and `seed`.
    """
    # Validate the template itself, so that an error describes the user's input.
    create_exercise(template, random.Random(seed))
    rng = random.Random(f"{template.name} {seed}")
    candidates = (create_exercise(_sample_setup(template, rng), rng) for _ in count())
    pilot = list(islice(candidates, _PILOT_COUNT))
    nonzero_pilot = [
        exercise for exercise in pilot if all(question.answer for question in exercise.questions)
    ]
    ((difficulty, _),) = Counter(map(measure_difficulty, nonzero_pilot or pilot)).most_common(1)
    used_answers, rejection_count = set(), 0
    for exercise in candidates:
        answers = tuple(question.answer for question in exercise.questions)
        if answers not in used_answers and measure_difficulty(exercise) == difficulty:
            used_answers.add(answers)
            rejection_count = 0
            yield exercise
        elif (rejection_count := rejection_count + 1) > _MAX_REJECTIONS:
            raise InputError(
                f"the board {template.name} allows only {max(len(used_answers) - 1, 0):,} different "
                "variants of equal difficulty. Give it more lines or words, or lower `variants`"
            )
        progress("Creating variants", None)


def measure_difficulty(exercise: Exercise) -> Hashable:
    """Return, for each question, the operand counts of its steps and the form of its answer."""
    return tuple(
        (
            tuple(sorted(len(list(step.iter_operands())) for step in question.steps)),
            question.answer in (0, 1),
            is_short_fraction(question.answer),
        )
        for question in exercise.questions
    )


def _sample_setup(template: Setup, rng: random.Random) -> Setup:
    match template:
        case HiddenTopicSetup():
            return _sample_mixture(template, rng)
        case EmSetup():
            return _sample_documents(template, rng)
        case DomainsSetup():
            texts = [_sample_lines(text, rng) for text in (template.text, template.general)]
            medical, general = map(PretokenizedText.from_lines, texts)
            words = [rng.choice(rng.choice(lines)) for lines in texts]
            return replace(
                template,
                text=medical,
                general=general,
                sentence=PretokenizedText.from_lines([words]),
                position=0,
            )
    lines = _sample_lines(template.text, rng)
    setup = replace(template, text=PretokenizedText.from_lines(lines))
    words = _sample_sentence(setup, rng.choice(lines), rng)
    return replace(setup, sentence=PretokenizedText.from_lines([words]), position=len(words) - 1)


def _sample_lines(text: str, rng: random.Random) -> list[Ngram]:
    """Return lines with the lengths of those in `text`, drawn from its bigrams to remain readable."""
    counts = count_training_ngrams(text, 2)

    def sample_line(original: Ngram) -> Ngram:
        for _ in range(_MAX_WALKS):
            words = [MARKERS[START]]
            while len(words) <= len(original) and words[-1] != MARKERS[END]:
                words.append(rng.choice(list(counts.get_successors((words[-1],)))))
            if MARKERS[END] in counts.get_successors((words[-1],)):
                return tuple(words[1:])
        return original

    lines = [tuple(token.word for token in line) for line in counts.lines]
    is_short = sum(map(len, lines)) < _MIN_LINE_COUNT * _MAX_SENTENCE_LENGTH
    sampled = list(map(sample_line, islice(cycle(lines), max(len(lines), _MIN_LINE_COUNT * is_short))))
    rng.shuffle(sampled)
    return sampled


def _sample_sentence(setup: NgramSetup, line: Ngram, rng: random.Random) -> list[str]:
    """Return a prefix of `line` and a word that never follows it, or all of `line` without smoothing."""
    if isinstance(setup, BackoffSetup) and isinstance(create_smoother(setup), MaximumLikelihoodSmoother):
        return list(line)
    order = get_order(setup)
    counts = count_training_ngrams(setup.text, max(order, 2))
    prefix = line[: min(max(len(tokenize_words(setup.sentence)), 2), _MAX_SENTENCE_LENGTH) - 1]
    successors = counts.get_successors(get_context(prefix, len(prefix), order))
    final_words = [other[-1].word for other in counts.lines]
    return [*prefix, rng.choice([word for word in final_words if word not in successors] or final_words)]


def _sample_distribution(size: int, rng: random.Random) -> list[str]:
    """Return `size` positive fractions that sum to 1, with a multiple of 10 as their common denominator."""
    denominator = 10 * (1 + size // 5)
    cuts = [0, *sorted(rng.sample(range(1, denominator), size - 1)), denominator]
    return [str(Fraction(end - start, denominator)) for start, end in pairwise(cuts)]


def _sample_mixture(template: HiddenTopicSetup, rng: random.Random) -> HiddenTopicSetup:
    """Return `template` with new probabilities, and its document with the words permuted."""
    words = parse_mixture(template).words
    columns = [_sample_distribution(len(words), rng) for _ in range(template.topics)]
    permutation = dict(zip(words, rng.sample(words, len(words)), strict=True))
    document = [permutation[word] for word in tokenize_words(template.document) if word in words]
    return replace(
        template,
        table=(("", *_sample_distribution(template.topics, rng)), *zip(words, *columns, strict=True)),
        document=PretokenizedText.from_lines([document]),
    )


def _sample_documents(template: EmSetup, rng: random.Random) -> EmSetup:
    """Return `template` with some words replaced. Each document retains its pattern of repeated words."""
    vocabulary, lines = parse_documents(template.text).vocabulary, []
    for line in tokenize_lines(template.text):
        replacements = {token.word: token.word for token in line}
        for word in replacements:
            unused_words = [other for other in vocabulary if other not in replacements.values()]
            if unused_words and rng.random() < _WORD_REPLACEMENT_RATE:
                replacements[word] = rng.choice(unused_words)
        lines.append(tuple(replacements[token.word] for token in line))
    return replace(template, text=PretokenizedText.from_lines(lines), start=get_initial_assignments(template))
