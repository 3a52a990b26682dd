"""Training from count files gives the same model as training from the text."""

import gzip
from collections import Counter

import pytest
from support.small_models import METHODS, create_corpus, generate_lines, score_tokens, train_model

import lmstudio
from lmstudio.core.errors import InputError, LimitError, OptionError

LINES, TEST_LINES = (
    generate_lines(1, line_count=300, vocabulary_size=30),
    [*generate_lines(2, line_count=40, vocabulary_size=30), "w1 zzz"],
)


def format_srilm_counts(lines, orders=(1, 2, 3), markers=True):
    sentences = [("<s>", *line.split(), "</s>") if markers else tuple(line.split()) for line in lines]
    counts = Counter(
        sentence[i : i + n] for sentence in sentences for n in orders for i in range(len(sentence) - n + 1)
    )
    return "".join(f"{' '.join(ngram)}\t{count}\n" for ngram, count in sorted(counts.items()))


def write_file(directory, text, name="text.counts"):
    (directory / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return directory / name


def assert_same_scores(model, expected):
    assert model.order == expected.order
    assert score_tokens(model, TEST_LINES).tolist() == score_tokens(expected, TEST_LINES).tolist()


@pytest.mark.parametrize("method", [method for method in METHODS if method != "held-out"])
@pytest.mark.parametrize(
    "options", [{}, {"min_count": 15, "cutoffs": [1, 2]}, {"order": 2}, {"markers": False}]
)
def test_srilm_counts_match_text_training(tmp_path, method, options):
    options = {
        "method": method,
        "held_out": create_corpus(generate_lines(3, vocabulary_size=30)),
        "tune": True,
        **options,
    }
    model = lmstudio.train(write_file(tmp_path, format_srilm_counts(LINES)), counts=True, **options)
    assert_same_scores(model, train_model(LINES, **options))
    assert model.options.tokens == "whitespace"


def test_count_files_are_summed_across_formats(tmp_path):
    first = write_file(tmp_path, format_srilm_counts(LINES[:100]), "a.gz")
    second = write_file(
        tmp_path, "\ufeff" + format_srilm_counts(LINES[100:]).replace("\t", "  ").replace("\n", " \r\n\r\n")
    )
    assert_same_scores(lmstudio.train([first, second], counts=True), train_model(LINES))


def test_missing_lower_orders_are_derived(tmp_path):
    assert_same_scores(
        lmstudio.train(write_file(tmp_path, format_srilm_counts(LINES, [2])), counts=True),
        train_model(LINES, 2),
    )


def test_missing_prefix_count_is_sum_of_extensions(tmp_path):
    model = lmstudio.train(write_file(tmp_path, "a b c\t2\na b d\t3\n"), counts=True)
    counts = dict(lmstudio.counts_table(model).select("ngram", "count").iter_rows())
    assert [counts[ngram] for ngram in ("a b", "b d", "a", "b", "c")] == [5, 3, 5, 5, 2]


def test_counts_without_markers_disable_markers(tmp_path):
    model = lmstudio.train(write_file(tmp_path, format_srilm_counts(LINES, markers=False)), counts=True)
    assert_same_scores(model, train_model(LINES, markers=False))


@pytest.mark.parametrize("tokens", ["words", "whitespace"])
@pytest.mark.parametrize("name", ["c.csv", "c.tsv", "c.json", "c.xlsx", None])
def test_counts_table_round_trip(tmp_path, name, tokens):
    text = 'She said, "Wait - it\'s 007, or =3.50!" Then NA left, null and nan.\n' * 3 + "\n".join(LINES[:30])
    model = lmstudio.train(lmstudio.from_texts([text], tokens=tokens), 4)
    table = lmstudio.counts_table(model)
    if name:
        lmstudio.export(table, table := tmp_path / name)
        with pytest.raises(InputError, match="counts"):
            lmstudio.train(table)
    retrained = lmstudio.train(table, counts=True)
    assert retrained.options == model.options
    assert lmstudio.counts_table(retrained).equals(lmstudio.counts_table(model))


def test_count_file_requires_option_and_plan_is_reusable(tmp_path):
    path = write_file(tmp_path, format_srilm_counts(LINES))
    with pytest.raises(InputError, match="counts=True"):
        lmstudio.train(path)
    plan = lmstudio.plan(path, counts=True, test=create_corpus(TEST_LINES))
    expected = lmstudio.evaluate(train_model(LINES), create_corpus(TEST_LINES)).log10
    assert plan.evaluate(plan.train()).log10 == plan.evaluate(plan.train()).log10 == expected
    assert expected in [row.evaluation.log10 for row in plan.compare_methods()]
    assert plan.input_files == [path]


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("a\t2\n\nb c\n", {}, InputError, "line 3: 'b c' is not an n-gram"),
        ("a\t2\nb\t0.5\n", {}, InputError, "line 2: .* whole count"),
        ("a\t-2\n", {}, InputError, "line 1"),
        ("a\tnan\n", {}, InputError, "line 1"),
        ("\n", {}, InputError, "no counts|empty"),
        ("a\t9000000000\n", {}, LimitError, "at most"),
        ("a\t2\n", {"order": 2}, OptionError, "up to order 1"),
        ("a\t2\n", {"method": "held-out"}, OptionError, "text itself"),
    ],
)
def test_invalid_counts_raise_descriptive_errors(tmp_path, text, options, error, message):
    with pytest.raises(error, match=message):
        lmstudio.train(write_file(tmp_path, text), counts=True, **options)


def test_srilm_counts_round_trip(tmp_path):
    model, path = (
        lmstudio.train(lmstudio.from_texts("a b c\na b c\nd b e\na b", split="lines"), 3),
        tmp_path / "m.counts",
    )
    lmstudio.export(model, path)
    assert {"<s>\t4", "</s>\t4", "b\t4", "<s> a\t3", "a b c\t2"} <= set(path.read_text().splitlines())
    assert lmstudio.counts_table(lmstudio.train(path, counts=True)).equals(lmstudio.counts_table(model))
