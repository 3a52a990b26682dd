"""Homework variants, checked against exact models that read only what a sheet states."""

import csv
import html
import json
import math
import re
from collections import Counter
from fractions import Fraction
from functools import partial

import pytest
from support.reference_model import ReferenceModel

import lmstudio
from lmstudio.api.exercises import create_exercises
from lmstudio.cli import run_command
from lmstudio.core.blackboard.examples import EXAMPLES
from lmstudio.core.blackboard.exercises.pages import render_page
from lmstudio.core.blackboard.exercises.variants import measure_difficulty
from lmstudio.core.blackboard.setups import BoardViewState
from lmstudio.core.notation.renderers import render_text


def estimate_frequency(raw_counts, word, context):
    total = sum(count for ngram, count in raw_counts.items() if ngram[:-1] == context)
    return Fraction(raw_counts[*context, word], total or 1)


def count_reference_ngrams(text, order):
    return ReferenceModel(text.splitlines(), order, "mle", "backoff").raw


def compute_word_probability(setup, counts, word, context):
    """Return p(`word` | `context`) from the definition of the model of `setup`."""
    estimate = partial(estimate_frequency, counts, word)
    match setup.name, getattr(setup, "method", ""):
        case "interpolation", _:
            estimates = map(estimate, (context, context[-1:], ()))
            return sum(
                Fraction(weight) * value for weight, value in zip(setup.weights, estimates, strict=True)
            )
        case "one-lambda", _:
            return Fraction(setup.weight) * estimate(context) + (1 - Fraction(setup.weight)) * estimate(())
        case "domains", _:
            general = estimate_frequency(count_reference_ngrams(setup.general, 1), word, ())
            return Fraction(setup.weight) * estimate(()) + (1 - Fraction(setup.weight)) * general
        case _, "absolute":
            method = "absolute" if Fraction(setup.discount) else "mle"
            model = ReferenceModel(setup.text.splitlines(), setup.order, method, "backoff")
            model.compute_discount = lambda *_: Fraction(setup.discount)
            return model.compute_probability(word, context) if method == "absolute" else estimate(context)
    successors = {ngram[-1]: count for ngram, count in counts.items() if ngram[:-1] == context}
    count, total = successors.get(word, 0), sum(successors.values())
    if setup.method == "kneser-ney":
        discount, bigrams = Fraction(setup.discount), [ngram for ngram in counts if len(ngram) == 2]
        continuation = Fraction(sum(bigram[1] == word for bigram in bigrams), len(bigrams))
        return (max(count - discount, 0) + discount * len(successors) * continuation) / total
    constant = Fraction(setup.lambda_ if setup.method == "add-lambda" else 1)
    return (count + constant) / (total + constant * (len(set(setup.text.split())) + 2))


def solve_ngram_question(setup, name):
    order = getattr(setup, "order", {"interpolation": 3, "one-lambda": 2}.get(setup.name, 1))
    counts = count_reference_ngrams(setup.text, order)
    subscript, event, condition = re.fullmatch(r"p(_ML)?\((.*?)(?: \| (.*))?\)", name).groups("")
    if subscript:
        return estimate_frequency(counts, event, tuple(condition.split()))
    if " " not in event:
        return compute_word_probability(setup, counts, event, tuple(condition.split()))
    tokens = ("<s>", *event.split())
    return math.prod(
        compute_word_probability(setup, counts, tokens[index], tokens[max(index - order + 1, 0) : index])
        for index in range(1, len(tokens))
    )


def solve_topic_questions(setup):
    """Return the value of every quantity that a question about `setup` can name."""
    if setup.name == "em":
        lines = [line.split() for line in setup.text.splitlines()]
        documents = {f"y{chr(ord('₁') + index)}": line for index, line in enumerate(lines)}
        vocabulary, constant = set(setup.text.split()), Fraction(setup.lambda_)
        priors, table = [Fraction(setup.start.count(topic), len(lines)) for topic in (0, 1)], []
        for topic in (0, 1):
            counts = Counter(
                word
                for line, start in zip(lines, setup.start, strict=True)
                if start == topic
                for word in line
            )
            total = counts.total() + constant * len(vocabulary)
            table.append({word: (counts[word] + constant) / total for word in vocabulary})
    else:
        documents, priors = {"y": setup.document.split()}, list(map(Fraction, setup.table[0][1:]))
        table = [{row[0]: Fraction(row[column]) for row in setup.table[1:]} for column in (1, 2)]
    values = {
        f"p({word} | {name})": column[word]
        for name, column in zip(("x₁", "x₂"), table, strict=True)
        for word in column
    }
    for name, words in documents.items():
        likelihoods = [math.prod(column[word] for word in words) for column in table]
        marginal = math.sumprod(priors, likelihoods)
        values[f"p({name} | x₁)"], values[f"p({name})"] = likelihoods[0], marginal
        values[f"p(x₁ | {name})"] = priors[0] * likelihoods[0] / marginal
    return values


def get_name(question):
    return re.sub("[\u2066-\u2069]", "", render_text(question.name))


def extract_text(page):
    return html.unescape(re.sub("<style>.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL))


@pytest.mark.parametrize(
    ("name", "settings", "variant_count"),
    [
        *((name, {}, 200) for name in EXAMPLES["english"]),
        *((name, {"language": "hebrew"}, 10) for name in EXAMPLES["hebrew"]),
        *(("back-off", {"method": method}, 20) for method in ("add-one", "add-lambda", "kneser-ney")),
        ("back-off", {"discount": 0}, 20),
        ("back-off", {"order": 3, "discount": "3/4"}, 20),
        ("em", {"lambda_": 1}, 20),
    ],
)
def test_variants_are_distinct_equally_hard_and_match_reference(name, settings, variant_count):
    exercise_set = create_exercises(lmstudio.blackboard(name, **settings), variants=variant_count)
    exercises = [exercise for (exercise,) in (exercise_set.practice, *exercise_set.variants)]
    answers = [tuple(question.answer for question in exercise.questions) for exercise in exercises]
    assert (len(set(answers)), len(set(map(measure_difficulty, exercises)))) == (variant_count + 1, 1)
    for exercise, actual in zip(exercises, answers, strict=True):
        setup = exercise.setup
        solve = (
            solve_topic_questions(setup).get
            if name in ("em", "hidden-topic")
            else partial(solve_ngram_question, setup)
        )
        assert actual == tuple(solve(get_name(question)) for question in exercise.questions)
        assert len(actual) >= 3 and all(0 < answer <= 1 for answer in actual)


def test_variants_depend_on_seed_but_not_on_count():
    first, longer, other = (
        create_exercises("hidden-topic", variants=count, seed=seed).table()
        for count, seed in ((2, 5), (4, 5), (2, 6))
    )
    assert first.equals(longer.head(6)) and not first.equals(other)


@pytest.mark.parametrize("language", EXAMPLES)
def test_sheet_source_depends_on_no_answer(language):
    """Sheets of different variants have the same digits, apart from their number, so none shows a count."""
    exercises = create_exercises(["back-off", "one-lambda", "interpolation"], variants=4, language=language)
    sheets = [render_page(exercises, "sheet", index) for index in range(4)]
    digits = {
        tuple(re.findall(r"\d+", re.sub(r"(variant-|Variant |גרסה )\d", "", sheet))) for sheet in sheets
    }
    assert len(digits) == 1 and not re.search("<script|data-answer=|α|<sub>[Bd]<|c\\(", sheets[0])
    for line in exercises.variants[0][0].setup.text.splitlines():
        assert line in extract_text(sheets[0])
    assert f'dir="{"rtl" if language == "hebrew" else "ltr"}">\n<head>' in sheets[0]


def test_command_writes_sheets_key_solutions_and_practice(tmp_path, capsys):
    (tmp_path / "text.txt").write_text(
        "\n".join(["we drink tea", "we eat rice", "cats eat fish", "cats drink milk"])
    )
    arguments = ["exercises", "back-off", "--variants", "3", "--text", str(tmp_path / "text.txt"), "--json"]
    arguments += [
        "--method",
        "add-one",
        "--question",
        "<i>Count</i>, then divide",
        "-o",
        str(tmp_path / "out"),
    ]
    assert run_command(arguments) == 0
    answers = json.loads(capsys.readouterr().out)["answers"]
    with (tmp_path / "out" / "answer-key.csv").open(encoding="utf-8-sig") as file:
        assert [int(row["denominator"]) for row in csv.DictReader(file)] == [
            row["denominator"] for row in answers
        ]
    sheet = extract_text((tmp_path / "out" / "sheets" / "sheet-003.html").read_text("utf-8"))
    assert all(text in sheet for text in ("<i>Count</i>, then divide", "Variant 3", "add-one", "cats"))
    solutions = (tmp_path / "out" / "solutions.html").read_text("utf-8")
    assert f"{answers[0]['numerator']}/{answers[0]['denominator']}" in solutions
    assert (run_command(arguments), run_command([*arguments, "--seed", "1"])) == (0, 1)
    assert (tmp_path / "out" / "solutions.html").read_text("utf-8") == solutions


def test_project_supplies_its_visible_board(tmp_path):
    boards = {"shown": BoardViewState("em"), **EXAMPLES["hebrew"]}
    lmstudio.save_project(lmstudio.Project(boards=boards), tmp_path / "week.lmproject")
    assert "כדור" in create_exercises(tmp_path / "week.lmproject").practice[0].setup.text


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ({"text": "a b"}, {}, "allows only 0 different variants"),
        ({}, {"variants": 0}, "at least 1"),
        ({}, {"questions": ["?"] * 5}, "has only 4 questions"),
        ({}, {"board": "chalk"}, "one of back-off"),
    ],
)
def test_create_exercises_rejects_invalid_input(settings, options, message):
    with pytest.raises(lmstudio.LmstudioError, match=message):
        create_exercises(**{"board": lmstudio.blackboard(**settings)} | options)
