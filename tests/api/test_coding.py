import json
import shutil
from collections import Counter

import numpy as np
import polars as pl
import pytest
from support.coded_survey import CODEBOOK, build_field_texts, build_survey
from support.tiny_encoder import write_tiny_encoder

import lmstudio
from lmstudio.api.coding import find_recommended_encoder
from lmstudio.core.coding import features
from lmstudio.core.coding.codebook import parse_codebook_text
from lmstudio.core.coding.editing import add_examples, skip_document
from lmstudio.core.errors import InputError, OptionError

SURVEY, TRUE_CODES = build_survey()


@pytest.fixture(scope="module")
def coding():
    return lmstudio.apply_codebook(SURVEY, CODEBOOK, text_column="answer")


def get_code_sets(coding):
    return [set(codes) for codes in coding.documents["codes"]]


def get_codes(coding, row):
    return coding.documents["codes"][row].to_list()


def audit_documents(coding, count):
    for row in coding.audit_rows[:count]:
        coding = lmstudio.audit_document(coding, row, TRUE_CODES[row])
    return coding


def test_words_alone_give_several_codes_or_other(coding):
    assert get_code_sets(coding) == TRUE_CODES
    assert [(share.name, share.is_checked) for share in coding.shares] == [
        (name, False) for name in (*CODEBOOK, "Other")
    ]
    assert coding.shares[0].share == np.mean(["Battery" in codes for codes in TRUE_CODES])
    assert find_recommended_encoder(coding).name == "english"


def test_encoder_finds_codes_that_share_no_word(tmp_path):
    texts, true_codes, codebook = build_field_texts(120)
    coding = lmstudio.apply_codebook(
        lmstudio.from_texts(texts), codebook, encoder=write_tiny_encoder(tmp_path / "tiny")
    )
    assert (
        np.mean(
            [actual == expected for actual, expected in zip(get_code_sets(coding), true_codes, strict=True)]
        )
        > 0.9
    )
    for highlight in (highlights := lmstudio.find_highlights(coding, 0)):
        assert all(
            word.startswith(highlight.code.name) for word in texts[0][highlight.start : highlight.end].split()
        )
    assert {highlight.code.name for highlight in highlights} == true_codes[0]


def test_encoder_reads_past_its_length_limit(tmp_path):
    texts, _, codebook = build_field_texts(60)
    long_text = " ".join([*build_field_texts(1, ("food", "stars"), 1)[0] * 150, "sportlz sportkz sportjz"])
    corpus = lmstudio.from_texts([long_text, *texts])
    assert "sport" in get_codes(
        lmstudio.apply_codebook(corpus, codebook, encoder=write_tiny_encoder(tmp_path / "tiny")), 0
    )


def test_result_is_independent_of_batch_size(tmp_path, monkeypatch):
    texts, _, codebook = build_field_texts(50)
    corpus, encoder = lmstudio.from_texts(texts), write_tiny_encoder(tmp_path / "tiny")
    expected = lmstudio.apply_codebook(corpus, codebook, encoder=encoder)
    monkeypatch.setattr(features, "_ENCODING_BATCH_SIZE", 7)
    assert lmstudio.apply_codebook(corpus, codebook, encoder=encoder).scores == pytest.approx(
        expected.scores, abs=0.05
    )


def test_neighbors_stay_within_blocks(monkeypatch):
    monkeypatch.setattr(features, "_NEIGHBOR_BLOCK_SIZE", 60)
    assert get_code_sets(lmstudio.apply_codebook(SURVEY, CODEBOOK, text_column="answer")) == TRUE_CODES


def test_single_code_gives_exactly_one_code():
    coding = lmstudio.apply_codebook(SURVEY, CODEBOOK, text_column="answer", single_code=True)
    assert (coding.assignments.sum(axis=1) == 1).all()
    assert all(
        actual <= expected
        for actual, expected in zip(get_code_sets(coding), TRUE_CODES, strict=True)
        if expected
    )
    with pytest.raises(InputError, match="'r3' has 2 codes"):
        lmstudio.review_document(coding, "r3", ["Price", "Screen"])


def test_result_is_independent_of_order_and_copies(coding):
    doubled = pl.concat([SURVEY.reverse(), SURVEY]).drop("id")
    probabilities = lmstudio.apply_codebook(doubled, CODEBOOK, text_column="answer").probabilities
    assert np.array_equal(probabilities[150:], coding.probabilities)


@pytest.mark.parametrize("single_code", [False, True])
@pytest.mark.parametrize("texts", [["weak battery"], ["weak battery", "the"], ["weak battery"] * 5])
@pytest.mark.parametrize("codebook", [["battery"], ["battery", "price"]])
def test_tiny_corpus_is_coded(texts, codebook, single_code):
    coding = lmstudio.apply_codebook(lmstudio.from_texts(texts), codebook, single_code=single_code)
    assert get_codes(coding, 0) == ["battery"]
    assert get_codes(lmstudio.review_document(coding, 0, codebook[-1:]), 0) == codebook[-1:]


def test_blank_answers_are_in_no_share_or_queue():
    corpus = lmstudio.from_texts(["weak battery", "", "N/A", "-", "nothing", "loud motor"])
    coding = lmstudio.apply_codebook(corpus, ["battery"])
    assert [share.share for share in coding.shares] == [0.5, 0.5]
    assert set(coding.review_rows) == set(coding.audit_rows) == {0, 5}
    assert coding.table()["battery"].to_list() == [1, None, None, None, None, 0]
    assert lmstudio.add_code(coding, "Nothing").is_counted[4]
    with pytest.raises(InputError, match="nothing to code"):
        lmstudio.apply_codebook(lmstudio.from_texts(["n/a", "none"]), ["battery"])


def test_words_match_whatever_the_corpus_tokenization():
    corpus = lmstudio.from_texts(["weak battery", "loud motor"], tokens="characters", keep_case=True)
    assert get_code_sets(lmstudio.apply_codebook(corpus, ["Battery"])) == [{"Battery"}, set()]


def test_answer_with_three_themes_gets_three_codes(real_encoders):
    texts = ["bad battery life, bad reception, expensive", "ugly colour", "too pricey", "no signal indoors"]
    coding = lmstudio.apply_codebook(lmstudio.from_texts(texts), ["battery", "price", "reception"])
    assert get_code_sets(coding) == [{"battery", "price", "reception"}, set(), {"price"}, {"reception"}]


def test_english_names_code_hebrew_text(real_encoders):
    texts = ["הסוללה נגמרת מהר", "הצבע מכוער", "יקר והסוללה חלשה"]
    coding = lmstudio.apply_codebook(lmstudio.from_texts(texts), ["battery", "price", "reception"])
    assert get_code_sets(coding) == [{"battery"}, set(), {"battery", "price"}]


def test_absent_code_gets_no_documents(coding):
    assert lmstudio.add_code(coding, "Weather").shares[3].count == 0


def test_review_teaches_new_wording(coding):
    rows = SURVEY["answer"].str.contains("rude courier").arg_true().to_list()
    reviewed = coding
    for row in rows[:5]:
        reviewed = lmstudio.review_document(reviewed, row, ["Price"])
    assert reviewed.assignments[rows[5:], 1].all() and not coding.assignments[rows, 1].any()


def test_incremental_reviews_equal_one_table(coding):
    incremental = coding
    for row in (7, 3, 20):
        incremental = lmstudio.review_document(incremental, row, TRUE_CODES[row])
    table = incremental.build_decision_table()
    assert np.array_equal(
        lmstudio.apply_codebook(SURVEY, CODEBOOK, text_column="answer", reviewed=table).scores,
        incremental.scores,
    )


def test_review_queue_keeps_its_head(coding):
    first, *rest = coding.review_rows[:4].tolist()
    reviewed = lmstudio.review_document(coding, first, list(CODEBOOK))
    assert reviewed.review_rows[:3].tolist() == rest and first not in reviewed.review_rows
    skipped = skip_document(reviewed, rest[0])
    assert skipped.review_rows[[0, 1, -1]].tolist() == [*rest[1:], rest[0]]
    assert not coding.decisions


def test_copies_follow_a_review_and_are_queued_once():
    coding = lmstudio.apply_codebook(
        lmstudio.from_texts(["odd smell", "weak battery", "odd smell"]), ["battery"]
    )
    assert sorted(coding.review_rows) == [0, 1]
    documents = lmstudio.review_document(coding, 0, ["battery"]).documents
    assert documents.row(2)[1:] == (["battery"], "model")


def test_decisions_survive_codebook_edits(coding):
    coding = lmstudio.review_document(lmstudio.review_document(coding, 0, ["Price", "Screen"]), 1, [])
    coding = lmstudio.edit_code(coding, "Price", "Cost")
    assert get_codes(coding, 0) == ["Cost", "Screen"]
    coding = lmstudio.merge_codes(lmstudio.add_code(coding, "Noise", "loud"), ["Battery", "Screen"])
    assert (get_codes(coding, 0), get_codes(coding, 1)) == (["Battery", "Cost"], [])
    assert coding.codes[0].description == "charging, Screen, display"
    assert get_codes(lmstudio.remove_code(coding, "Cost"), 0) == ["Battery"]


def test_added_code_requeues_reviews_without_changing_them(coding):
    row = SURVEY["answer"].str.contains("loud").arg_true()[0]
    coding = lmstudio.add_code(lmstudio.review_document(coding, row, []), "Noise", "loud")
    assert (get_codes(coding, row), coding.review_rows[0]) == ([], row)
    assert row not in lmstudio.review_document(coding, row, ["Noise"]).review_rows


def test_examples_get_a_code_and_keep_their_others(coding):
    row = next(row for row, codes in enumerate(TRUE_CODES) if codes == {"Price"})
    edited = add_examples(lmstudio.add_code(coding, "Tone"), "Tone", [f"r{row}"])
    assert get_codes(edited, row) == ["Price", "Tone"] and row not in edited.review_rows
    assert edited.training_set.is_checked.tolist() == [[False, False, False, True]]


def test_examples_do_not_make_a_code_audited(coding):
    edited = lmstudio.add_code(audit_documents(coding, 5), "Tone")
    edited = add_examples(edited, "Tone", coding.audit_queue[:2])
    assert (edited.shares[3].count, edited.shares[3].is_checked, edited.audit.size) == (2, False, 5)


def test_audit_corrects_shares_without_training(coding):
    rows = coding.audit_rows[:30].tolist()
    decisions = {f"r{row}": TRUE_CODES[row] | {"Screen"} for row in rows}
    audited = lmstudio.apply_codebook(SURVEY, CODEBOOK, text_column="answer", audit=decisions)
    assert np.array_equal(audited.scores, coding.scores)
    mean_error = 1 - coding.assignments[rows, 2].mean()
    assert audited.shares[2].share == pytest.approx(min(coding.shares[2].share + mean_error, 1))
    assert audited.audit.overall.precision == 1 > audited.audit.overall.recall
    assert audited.audit.weakest_code == "Screen"
    assert audited.audit_queue == coding.audit_queue[30:]


def test_code_added_after_audit_is_unchecked(coding):
    edited = lmstudio.add_code(audit_documents(coding, 10), "Noise")
    assert [share.is_checked for share in edited.shares] == [True, True, True, False, False]
    assert edited.audit_queue == coding.audit_queue


def test_audited_documents_passed_by_the_queue_become_reviews(coding):
    first, second = coding.review_rows[:2]
    reviewed = lmstudio.review_document(lmstudio.audit_document(coding, first, []), second, [])
    assert reviewed.audit is None and len(reviewed.decisions) == 2


def test_correcting_an_audited_document_keeps_it_in_the_audit(coding):
    audited, row = audit_documents(coding, 5), coding.audit_rows[0]
    assert lmstudio.review_document(audited, row, list(CODEBOOK)).audit.size == 5


def test_arithmetic_sums_to_score(coding):
    coding = lmstudio.review_document(coding, 0, [])
    for entry in lmstudio.explain_codes(coding, "r5"):
        assert sum(entry.terms.values()) == pytest.approx(entry.score, abs=1e-4)
        assert entry.probability == pytest.approx(coding.probabilities[5, entry.code.id - 1])


def test_highlights_mark_matching_words():
    text = "😀 The batteries die, and it costs too much"
    coding = lmstudio.apply_codebook(lmstudio.from_texts([text, *SURVEY["answer"]]), CODEBOOK)
    spans = [(text[span.start : span.end], span.code.name) for span in lmstudio.find_highlights(coding, 0)]
    assert spans == [("batteries", "Battery"), ("costs", "Price")]


def test_suggestions_recur_in_other(coding):
    suggestion = next(
        entry
        for entry in lmstudio.suggest_codes(coding)
        if "ink" in entry.name + entry.description or "cartridges" in entry.name
    )
    assert coding.is_other[list(suggestion.rows)].all()
    assert lmstudio.add_code(coding, suggestion.name, suggestion.description).shares[3].count >= 4


def test_long_documents_are_coded_by_passage():
    texts = [
        " ".join([f"The motor number {index} hums along quietly." for index in range(300)] + [ending])
        for ending in ("The battery drains.", "The price is high.")
    ]
    coding = lmstudio.apply_codebook(lmstudio.from_texts(texts), CODEBOOK)
    result = coding.as_json()
    assert coding.unit == "passage" and len(result["passages"]) > 10
    with_example = add_examples(coding, "Screen", [result["documents"][1]["id"]])
    assert [coding.source_rows[decision.row] for decision in with_example.decisions] == [1]
    assert [document["codes"] for document in result["documents"]] == [["Battery"], ["Price"]]


def test_project_keeps_coding_and_applies_to_new_file(coding, tmp_path):
    for row in SURVEY["answer"].str.contains("rude courier").arg_true():
        coding = lmstudio.review_document(coding, row, ["Price"])
    coding = audit_documents(coding, 5)
    lmstudio.export(coding, path := tmp_path / "coding.lmproject")
    loaded = lmstudio.open_project(path).items[-1].value
    assert loaded.as_json() == coding.as_json()
    assert np.array_equal(*(lmstudio.review_document(entry, 0, []).scores for entry in (loaded, coding)))
    applied = lmstudio.apply_codebook(lmstudio.from_texts(["a rude courier", "dim screen"]), path)
    assert (get_code_sets(applied), applied.decisions, applied.audit) == ([{"Price"}, {"Screen"}], (), None)


def test_reapplying_keeps_decisions_of_same_documents(coding):
    coding = audit_documents(lmstudio.review_document(coding, "r9", list(CODEBOOK)), 4)
    assert (
        lmstudio.apply_codebook(SURVEY, coding, text_column="answer").as_json()["documents"]
        == coding.as_json()["documents"]
    )
    extended = pl.concat([pl.DataFrame({"id": "new", "region": "North", "answer": "dim screen"}), SURVEY])
    applied = lmstudio.apply_codebook(extended, coding, text_column="answer")
    assert Counter(applied.documents["decided_by"])["review"] == 5 and get_codes(applied, 10) == list(
        CODEBOOK
    )
    with pytest.raises(OptionError, match="single_code"):
        lmstudio.apply_codebook(SURVEY, coding, single_code=True)


def test_saved_coding_exports_without_its_encoder(tmp_path):
    texts, _, codebook = build_field_texts(30)
    coding = lmstudio.apply_codebook(
        lmstudio.from_texts(texts), codebook, encoder=write_tiny_encoder(tmp_path / "tiny")
    )
    shutil.rmtree(coding.evidence.encoded.encoder_status.directory)
    lmstudio.export(lmstudio.review_document(coding, 0, ["food"]), tmp_path / "report.html")
    assert "1</b> checked by a person" in (tmp_path / "report.html").read_text("utf-8")


def test_topics_start_a_codebook():
    corpus = lmstudio.from_texts(SURVEY["answer"])
    clustering = lmstudio.cluster(corpus, 3)
    assert [code.name for code in lmstudio.apply_codebook(corpus, clustering).codes] == [
        topic.name for topic in clustering.topics
    ]


def test_comparison_counts_every_code_of_a_document(coding):
    comparison = lmstudio.compare_topics(coding, "region")
    assert comparison.title == "Codes by region" and comparison.totals.sum() == 150
    assert comparison.counts.sum(axis=0).tolist() == [share.count for share in coding.shares]
    assert comparison.p < 0.01 and comparison.marks[comparison.values.index("North"), 1] == 1


def test_comparison_finds_nothing_in_shuffled_columns():
    shuffled = SURVEY.with_columns(SURVEY["region"].shuffle(seed).alias(f"group{seed}") for seed in range(20))
    coding = lmstudio.apply_codebook(shuffled, CODEBOOK, text_column="answer")
    assert sum(lmstudio.compare_topics(coding, f"group{seed}").p < 0.05 for seed in range(20)) <= 3


def test_table_keeps_user_columns():
    coding = lmstudio.apply_codebook(
        SURVEY, ["battery", "region"], text_column="answer", reviewed={"r0": "region"}
    )
    table = coding.table()
    assert table.columns == [*SURVEY.columns, "codes", "decided_by", "battery", "lmstudio_region", "Other"]
    assert table.row(0)[3:] == ("region", "review", 0, 1, 0)


def test_parse_codebook_text_splits_descriptions():
    text = "code\tdescription\nBattery: runs down\n\nPrice - cost\nWi-Fi\nמסך\tתצוגה"
    assert parse_codebook_text(text) == [
        ("Battery", "runs down"),
        ("Price", "cost"),
        ("Wi-Fi", ""),
        ("מסך", "תצוגה"),
    ]


@pytest.mark.parametrize(
    ("name", "options", "minimum"),
    [("banking-400", {"single_code": True}, 0.95), ("bank-requests", {}, 0.8), ("restaurants", {}, 0.75)],
)
def test_accuracy_on_public_sets(data, real_encoders, name, options, minimum):
    path = next(data("coding").rglob(f"{name}.jsonl"))
    expected = [
        set(json.loads(line)["expected_codes"].split(";")) - {""}
        for line in path.read_text("utf-8").splitlines()
    ]
    actual = get_code_sets(lmstudio.apply_codebook(path, path.with_suffix(".codebook.csv"), **options))
    hit_count = sum(len(left & right) for left, right in zip(actual, expected, strict=True))
    assert 2 * hit_count / sum(map(len, actual + expected)) >= minimum
