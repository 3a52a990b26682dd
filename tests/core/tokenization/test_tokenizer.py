import random
import textwrap
import unicodedata
from itertools import pairwise

import polars as pl
import pytest
from icu4py.breakers import SentenceBreaker, WordBreaker
from support.file_builders import format_sentences

import lmstudio
from lmstudio.core.tokenization import chunks
from lmstudio.core.tokenization.options import TokenOptions
from lmstudio.core.tokenization.tokenizer import (
    join_words,
    locate_typed_tokens,
    tokenize_texts,
    tokenize_with_offsets,
)
from lmstudio.core.tokenization.vocabulary import UNKNOWN

MODES = ("words", "whitespace", "characters")
FRAGMENTS = [
    *(
        "a",
        "The",
        "Mr",
        ".",
        "?",
        '"',
        "'",
        ",",
        "3",
        "-",
        "_",
        "<s>",
        "</s>",
        "<unk>",
        "é",
        "e\u0301",
        "ﬁ",
        "ﷺ",
    ),
    *(
        " ",
        " ",
        " ",
        "\n",
        "\r\n",
        "\n\n",
        "\t",
        "\v",
        "\0",
        "\x1c",
        "\x85",
        "\xa0",
        "\u2028",
        "\u200f",
        "\u200d",
    ),
    *("שָׁ", "ם", "״", "ـ", "كَ", "हि", "天气", "。", "ภาษา", "😀", "👨‍👩‍👧", "\ufeff", "¨", "longerthaneight"),
]


def tokenize_to_strings(text, **options):
    return format_sentences(tokenize_texts(pl.Series([text]), TokenOptions(**options)))


def generate_texts(seed, count=60):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randrange(60))) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("שָׁלוֹם שלום", "שלום שלום"),
        ("كَتَبَ كتب", "كتب كتب"),
        ("caf\u00e9 cafe\u0301", "caf\u00e9 caf\u00e9"),
        ("हिन्दी", "हिन्दी"),
        ('אמר "שלום" על צה"ל וגם צה״ל', 'אמר " שלום " על צה"ל וגם צה"ל'),
        ('ו"שלום" ח"כים צ׳יפס וכו\' בית־ספר', 'ו " שלום " ח"כים צ\'יפס וכו\' בית ־ ספר'),
        ("don't don’t", "don't don't"),
        ("well-known, 3.14 and 1,000", "well - known , 3.14 and 1,000"),
        ("ﬁnal soft\u00adware \u200fשלום\u200f İzmir", "final software שלום izmir"),
        ("a\u00a0b\u200bc\u3000d", "a b c d"),
        ("hi👨‍👩‍👧there", "hi 👨‍👩‍👧 there"),
        ("ฉันกินข้าว", "ฉัน กิน ข้าว"),
        ("私は学生です", "私 は 学生 です"),
    ],
)
def test_word_segmentation(text, tokens):
    assert tokenize_to_strings(text) == [tokens]


def test_chinese_segmentation():
    first, second = tokenize_to_strings("今天天气很好。我们走吧。")
    assert first.split()[:2] == ["今天", "天气"]
    assert second.startswith("我们 ")


def test_keep_case_and_keep_points():
    pointed = unicodedata.normalize("NFC", "שָׁלוֹם")
    assert tokenize_to_strings("The שָׁלוֹם", keep_case=True, keep_points=True) == [f"The {pointed}"]


def test_tokenization_is_idempotent():
    assert tokenize_to_strings("It rains.") == tokenize_to_strings("it rains .") == ["it rains ."]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("Mr. Smith met Dr. J. Jones in the U.S. Army. He left.", 2),
        ('"Really?" she said. "Yes." He went (fast.) Then he sat.', 4),
        ("It cost approx. 5 pounds, e.g. a pie etc. Then more.", 2),
        ("it rains. it pours. mr. x is wet.", 3),
        ("ירד גשם. האם יצאת? לא!", 3),
        ("यह घर है। वह पेड़ है।", 2),
        ("A title\nA paragraph follows it. " + "It goes on and on. " * 10, 12),
        ("A title\n\nOne. Two.", 3),
        ("The quick brown fox\njumps over the dog.", 1),
        ("Call the nurse\nGive the dose.", 2),
        ("the cat sat\nthe dog ran.", 2),
        ("the cat sat\nthe dog ran\nthe end", 3),
        ("Call the nurse\nGive the dose\nIs it done?\nYes it is.\nClose the chart", 5),
        ("One line.\nShares of Acme Intl. Rose.\nThird line.\nFourth line.\nFifth line.", 5),
    ],
)
def test_sentence_count(text, count):
    assert len(tokenize_to_strings(text)) == count


def test_split_option_sets_boundaries():
    text = "one two\nthree. Four five"
    assert tokenize_to_strings(text, split="lines") == ["one two", "three . four five"]
    assert tokenize_to_strings(text, split="prose") == ["one two three .", "four five"]


@pytest.mark.parametrize("language", ["english", "hebrew"])
@pytest.mark.parametrize("width", [40, 70])
def test_wrapping_preserves_sentences(language, width):
    novel = "\n\n".join(lmstudio.sample(language).documents["text"])
    novel = "\n\n".join(filter(None, novel.splitlines()))
    wrap = textwrap.TextWrapper(width, break_on_hyphens=False, break_long_words=False).fill
    assert tokenize_to_strings("\n\n".join(map(wrap, novel.split("\n\n")))) == tokenize_to_strings(novel)


def test_segmentation_matches_icu():
    text = " ".join(
        line
        for text in lmstudio.sample().documents["text"]
        for line in text.splitlines()
        if line.endswith(".")
    )
    located = locate_typed_tokens(text, TokenOptions())
    actual_words = [text[start:end] for start, end in zip(located.starts, located.ends, strict=True)]
    assert actual_words == [word for word in WordBreaker(text, "en") if word.strip()]
    expected_starts = {start for start, _ in SentenceBreaker(text, "en@ss=standard").segments()}
    differences = expected_starts ^ set(located.starts[located.sentences.sentence_starts[:-1]].tolist())
    assert len(differences) < 0.01 * len(expected_starts)


@pytest.mark.parametrize("end", ["\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("mode", MODES)
def test_tokenization_is_independent_of_newline_style(end, mode):
    text = "A line that was\nwrapped here. More.\n\nNext one"
    assert tokenize_to_strings(text.replace("\n", end), tokens=mode) == tokenize_to_strings(
        text + "\n", tokens=mode
    )


def test_whitespace_mode_is_verbatim():
    texts = [text.replace("s>", "t>") for text in generate_texts(1)]
    lines = [line.encode().replace(b"\0", b" ").split() for text in texts for line in text.split("\n")]
    lines = [b" ".join(line).decode() for line in lines]
    assert format_sentences(tokenize_texts(pl.Series(texts), TokenOptions("whitespace"))) == list(
        filter(None, lines)
    )


@pytest.mark.parametrize("mode", MODES)
def test_sentence_markers_are_removed_or_escaped(mode):
    assert tokenize_to_strings("<s> a b </s>\n<s> c </s> <s> d </s>", tokens=mode) == tokenize_to_strings(
        "a b\nc d", tokens=mode
    )
    assert tokenize_to_strings("<s> a <s> b </s> c", tokens=mode)[0].replace("▁ ", "") == "a ‹s› b ‹/s› c"
    assert locate_typed_tokens("<unk>", TokenOptions(mode)).sentences.tokens.tolist() == [UNKNOWN]


def test_character_mode_emits_space_token():
    assert tokenize_to_strings("Hi  you. Ok", tokens="characters") == ["h i ▁ y o u .", "o k"]


@pytest.mark.parametrize("mode", MODES)
def test_random_text_yields_valid_tokens_and_offsets(mode, monkeypatch):
    texts, options = generate_texts(2), TokenOptions(mode)
    combined = tokenize_with_offsets(pl.Series(texts), options)
    combined.sentences.validate()
    combined.sentences.vocabulary.validate()
    assert all(
        len(word.encode().split()) == 1 and "\0" not in word for word in combined.sentences.vocabulary.words
    )
    singles = [tokenize_with_offsets(pl.Series([text]), options) for text in texts]
    assert format_sentences(combined.sentences) == [
        sentence for single in singles for sentence in format_sentences(single.sentences)
    ]
    assert combined.starts.tolist() == [start for single in singles for start in single.starts]
    for text, single in zip(texts[:8], singles, strict=False):
        for token, start, end in zip(single.sentences.tokens, single.starts, single.ends, strict=True):
            word = single.sentences.vocabulary[token]
            assert (
                word == "▁"
                or "".join(tokenize_to_strings(text[start:end], tokens=mode)).replace(" ", "") == word
            )
    monkeypatch.setattr(chunks, "BATCH_BYTES", 23)
    batched = tokenize_with_offsets(pl.Series(texts), options)
    assert format_sentences(batched.sentences) == format_sentences(combined.sentences)
    assert batched.sentences.document_starts.tolist() == combined.sentences.document_starts.tolist()
    assert batched.ends.tolist() == combined.ends.tolist()


def test_chunk_table_grows_when_full():
    words = [f"{number:x}" * (1 + number % 4) for number in range(30_000)]
    assert tokenize_to_strings(" ".join(words), tokens="whitespace") == [" ".join(words)]


def test_offsets_count_code_points():
    located = locate_typed_tokens("😀 \ud83d word", TokenOptions())
    assert (located.starts.tolist(), located.ends.tolist()) == ([0, 2, 4], [1, 3, 8])


def test_empty_texts_remain_documents():
    sentences = tokenize_texts(pl.Series(["", "a", None, " \n", "b"]), TokenOptions())
    assert sentences.document_starts.tolist() == [0, 0, 1, 1, 1, 2]
    assert tokenize_texts(pl.Series([], dtype=pl.String), TokenOptions()).document_count == 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("text", ['he said "a well-known (old) song", for $5.', "今天天气很好。"])
def test_join_words_inverts_tokenization(mode, text):
    assert (
        join_words(["<s>", *tokenize_to_strings(text, tokens=mode)[0].split(), "</s>"], TokenOptions(mode))
        == text
    )


def test_token_limit_is_enforced(monkeypatch):
    monkeypatch.setattr("lmstudio.core.tokenization.tokenizer.MAX_TOTAL_TOKENS", 2)
    with pytest.raises(lmstudio.LmstudioError, match="has 3 tokens"):
        tokenize_to_strings("a b c")


@pytest.mark.parametrize("seed", range(3))
def test_chunk_index_agrees_with_split_as_it_grows(seed):
    generator, index, expected_ids = random.Random(seed), chunks.ChunkIndex(0), {}
    alphabet = b"aaaaaaaaaaab!\x01\x1f\xff\xa0 \0\n"
    for _ in range(3):
        documents = [bytes(generator.choices(alphabet, k=generator.randrange(60))) for _ in range(400)]
        starts, ids, _ = index.index_text(*chunks.join_documents(documents))
        for document, (start, stop) in zip(documents, pairwise(starts), strict=True):
            words = document.replace(b"\0", b" ").split()
            assert ids[start:stop].tolist() == [expected_ids.setdefault(w, len(expected_ids)) for w in words]
    assert index.get_spellings().split(b" ")[:-1] == list(expected_ids)
    assert index.count == len(expected_ids) > 1024
