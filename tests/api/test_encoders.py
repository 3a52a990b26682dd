import numpy as np
import polars as pl
import pytest
from support.tiny_encoder import mock_hub, sample_short_texts, write_tiny_encoder

import lmstudio
from lmstudio.api import encoders
from lmstudio.api.topics import get_recommended_encoder
from lmstudio.core.errors import Cancelled, InputError, OptionError
from lmstudio.core.topics.encoder_registry import (
    MissingEncoderError,
    encode_texts,
    load_encoder,
    resolve_encoder,
)
from lmstudio.core.topics.preprocessing import rank_encoders


@pytest.fixture
def directory(tmp_path):
    return write_tiny_encoder(tmp_path / "my encoder é")


@pytest.fixture
def hub_requests(directory, monkeypatch):
    return mock_hub(directory, monkeypatch)


def list_installed():
    return [encoder.name for encoder in encoders.encoders() if encoder.installed]


def test_encoders_command_lists_and_fetches_once(command, hub_requests):
    assert "not installed; 91 MB" in command("encoders").out
    for _ in range(2):
        listed = command("encoders", "--fetch", "english", "--json").json["encoders"]
    assert {encoder["name"]: encoder["installed"] for encoder in listed} == {
        "english": True,
        "multilingual": False,
    }
    assert len(hub_requests) == 3


def test_cluster_suggests_encoder_without_downloading(hub_requests):
    english, hebrew = lmstudio.sample("english"), lmstudio.sample("hebrew")
    assert get_recommended_encoder(lmstudio.cluster(english, 2)).name == "english"
    assert get_recommended_encoder(lmstudio.cluster(hebrew, 2)).name == "multilingual"
    assert get_recommended_encoder(lmstudio.cluster(english, 2, encoder="none")) is None
    with pytest.raises(MissingEncoderError, match=r"--fetch multilingual \(480 MB"):
        lmstudio.cluster(english, 2, encoder="multilingual")
    assert not hub_requests


def test_auto_encoder_depends_on_language_and_corpus_size(hub_requests):
    encoders.fetch("english")
    texts = lmstudio.sample().documents["text"].to_list()
    assert lmstudio.cluster(lmstudio.from_texts(texts), 2).model.encoder == "english"
    assert lmstudio.cluster(lmstudio.from_texts(texts), 2, textbook=True).model.encoder is None
    assert lmstudio.cluster(lmstudio.sample("hebrew"), 2).model.encoder is None
    large_clustering = lmstudio.cluster(lmstudio.from_texts([text * 4 for text in texts] * 6), 2)
    assert large_clustering.model.encoder is get_recommended_encoder(large_clustering) is None


# Model-written.
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Watoto wa shule hii wanasoma kwa bidii na walimu wao ni wazuri katika kila somo la sayansi.", []),
        ("Mae'r plant yn mynd i'r ysgol gyda'u ffrindiau ac maen nhw wedi dysgu am y byd hefyd.", []),
        ("ልጆቹ ወደ ትምህርት ቤት ሄዱ እና መጽሐፍ አነበቡ", []),
        ("ልጆቹ ወደ ትምህርት ቤት ሄዱ እና BBC መጽሐፍ አነበቡ", []),
        ("Jeg har ikke vært der, men hun sier at det er noe av det beste hun har sett.", ["multilingual"]),
        ("我们的孩子在学校里学习，他们都很喜欢这个老师。", ["multilingual"]),
        ("The children went to the school and they were happy with it.", ["english", "multilingual"]),
    ],
)
def test_auto_selects_only_encoders_that_list_the_language(text, expected):
    assert [status.name for status in rank_encoders(lmstudio.from_texts([text]))] == expected


def test_corrupted_download_is_not_installed(hub_requests, directory):
    weights = directory / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(InputError, match=r"model\.safetensors of .*: .* is corrupted"):
        encoders.fetch("english")
    assert list_installed() == list(encoders.encoder_home().iterdir()) == []


def test_cancelled_or_failed_download_leaves_no_files(hub_requests, directory):
    def cancel(stage, fraction=None, partial=None):
        if len(hub_requests) == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        encoders.fetch("english", progress=cancel)
    (directory / "model.safetensors").unlink()
    with pytest.raises(InputError, match=r"cannot download .* HTTP 404"):
        encoders.fetch("english")
    assert list_installed() == list(encoders.encoder_home().iterdir()) == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", None, "lacks config.json"),
        ("config.json", b'{"model_type": "mpnet", "hidden_act": "gelu"}', "model_type='mpnet'"),
        ("model.safetensors", b"cut short", "cannot use the folder as a BERT"),
    ],
)
def test_fetch_rejects_invalid_directory(directory, name, content, cause):
    (directory / name).write_bytes(content) if content else (directory / name).unlink()
    with pytest.raises(InputError, match=cause):
        encoders.fetch(directory)


def test_unknown_encoder_error_lists_names():
    with pytest.raises(OptionError, match="none of: english, multilingual"):
        lmstudio.cluster("nowhere", encoder="klingon")


def test_corrupted_encoder_error_suggests_refetch(directory):
    status = encoders.fetch(directory)
    (status.directory / "model.bin").write_bytes(b"")
    with pytest.raises(InputError, match="fetch the encoder again"):
        load_encoder(status)


def test_encode_texts_is_cached_and_batch_independent(directory, monkeypatch):
    status, texts = encoders.fetch(directory), pl.Series([*sample_short_texts(9)[0], "", "the " * 5000])
    vectors = encode_texts(texts, status)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert encode_texts(texts[:1], status) == pytest.approx(vectors[:1], abs=1e-5)
    monkeypatch.setattr("lmstudio.core.topics.encoder_registry.load_encoder", None)
    assert (encode_texts(texts.reverse(), status) == vectors[::-1]).all()


def test_english_encoder_matches_unquantized_model(real_encoders):
    vector = encode_texts(pl.Series(["This is an example sentence"]), resolve_encoder("english"))
    # Reference values from the unquantized weights.
    assert vector[0, :4] == pytest.approx([0.0677, 0.0635, 0.0487, 0.0793], abs=0.015)


def test_multilingual_encoder_aligns_translations(real_encoders):
    texts = pl.Series(["the dog runs in the park", "הכלב רץ בפארק", "interest rates rose"])
    vectors = encode_texts(texts, resolve_encoder("multilingual"))
    assert vectors[0] @ vectors[1] > 0.9 > 0.3 > vectors[0] @ vectors[2]
