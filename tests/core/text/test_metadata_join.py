from dataclasses import replace

import pytest
from support.file_builders import build_xlsx, write_and_read, write_files

import lmstudio
from lmstudio.core.errors import InputError, OptionError
from lmstudio.core.text.ambiguity import AmbiguousInputError
from lmstudio.core.text.cells import restore_cell_types
from lmstudio.core.text.corpus_updates import join_table, reread_files

FILES = {"texts/001.txt": "One word.", "texts/Zoë.txt": "Two words here.", "texts/old/3.txt": "Three."}


@pytest.mark.parametrize(
    "keys",
    [
        ("001.txt", "Zoë.txt", "old/3.txt"),
        ("1", " ZOE\u0308", "3"),
        ("C:\\texts\\001.txt", "C:\\texts\\Zoë.txt", "C:\\texts\\old\\3.txt"),
        ("001.wav", "zoë.wav", "3.wav"),
    ],
)
def test_join_matches_file_name_variants(tmp_path, keys):
    rows = [
        f"{number},{key},{year}"
        for number, key, year in zip((3, 1, 1), keys, (1990, 1991, 1992), strict=True)
    ]
    write_files(tmp_path, FILES | {"texts/about.csv": "\n".join(["stars,source,year", *reversed(rows)])})
    corpus = lmstudio.read(tmp_path / "texts", metadata=tmp_path / "texts" / "about.csv")
    assert corpus.metadata["year"].to_list() == ["1990", "1991", "1992"]
    assert corpus.files["note"][-1] == "joined by source to 3 of 3 documents"
    corpus.validate()


def test_join_note_lists_unmatched_documents_and_rows(tmp_path):
    write_files(
        tmp_path,
        FILES | {"about.xlsx": build_xlsx(S=[["file", "year"], ["Zoë.txt", 1991], ["gone.txt", 1992]])},
    )
    corpus = join_table(lmstudio.read(tmp_path / "texts"), tmp_path / "about.xlsx")
    assert (
        corpus.files["note"][-1]
        == "joined by file to 1 of 3 documents; no row for 001.txt, old/3.txt; no document for 1 "
        "row: gone.txt"
    )
    assert restore_cell_types(corpus.metadata, corpus.documents, corpus.files)["year"].to_list() == [
        None,
        1991,
        None,
    ]
    assert tmp_path / "about.xlsx" in corpus.input_files


def test_join_on_shared_id_applies_to_passages(tmp_path):
    write_files(tmp_path, {"about.csv": "ResponseId,region\nR_2,south\nR_1,north\n"})
    answers = "ResponseId,text\nR_1,It rained all day. We stayed at home.\nR_2,Fine.\n"
    options = {"metadata": tmp_path / "about.csv", "label_column": "region", "passage_words": 4}
    corpus = write_and_read(tmp_path, "a.csv", answers, **options)
    assert corpus.metadata.rows() == [
        ("R_1", "It rained all day.", "north"),
        ("R_1", "We stayed at home.", "north"),
        ("R_2", "Fine.", "south"),
    ]
    assert corpus.documents["label"].to_list() == ["north", "north", "south"]
    assert corpus.segmentation_options == {"passage_words": 4}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "file,year\nother.txt,1990\n",
            r"no column holds the documents' file names or ids, such as a/1\.txt",
        ),
        ("file,year\n1.txt,1990\n", "no column holds"),
        ("file,year\na/1.txt,1990\na/1,1991\n", "the table has more than one row for a/1"),
    ],
)
def test_join_rejects_unmatched_or_duplicate_keys(tmp_path, table, message):
    write_files(tmp_path, {"texts/a/1.txt": "one", "texts/b/1.txt": "two", "about.csv": table})
    with pytest.raises(InputError, match=rf"about\.csv: {message}"):
        lmstudio.read(tmp_path / "texts", metadata=tmp_path / "about.csv")


PARTICIPANTS = [8, 12, 1, 9, 6, 7, 4, 11, 5, 2, 10, 3]
CONSENTING_FILES = {f"{number}.txt" for number in PARTICIPANTS} - {"3.txt", "7.txt"}


def write_consent_table(directory, header, row_format, participants=PARTICIPANTS):
    """Write the files 1.txt to 12.txt and a table in which 3 and 7 refuse; return the read arguments."""
    rows = [
        row_format.format(row=row, key=key) + (",no" if key in (3, 7) else ",yes")
        for row, key in enumerate(participants, 1)
    ]
    texts = {f"texts/{number}.txt": f"Answer number {number}." for number in PARTICIPANTS}
    write_files(directory, texts | {"meta.csv": "\n".join([f"{header},consent", *rows])})
    return {"paths": directory / "texts", "metadata": directory / "meta.csv"}


def read_file_names(**options):
    return set(lmstudio.read(**options).documents["file"])


@pytest.mark.parametrize("header", ["No,file", "id,transcript"])
@pytest.mark.parametrize("row_format", ["{row},{key}.txt", "{row},C:\\texts\\{key}.TXT"])
def test_exact_file_names_win_over_row_numbers(tmp_path, header, row_format):
    # With the row for 13.txt, the row numbers match more files than the names do.
    participants = [13 if key == 12 else key for key in PARTICIPANTS]
    options = write_consent_table(tmp_path, header, row_format, participants)
    assert read_file_names(**options, where="consent=yes") == CONSENTING_FILES - {"12.txt"}


@pytest.mark.parametrize("header", ["No,participant", "id,code"])
def test_conflicting_keys_require_metadata_key(tmp_path, header):
    options = write_consent_table(tmp_path, header, "{row},{key}")
    with pytest.raises(AmbiguousInputError, match="`metadata_key`") as error:
        lmstudio.read(**options)
    assert (error.value.option, set(error.value.choices)) == ("metadata_key", set(header.split(",")))
    key = header.split(",")[1]
    assert read_file_names(**options, metadata_key=key, where="consent=yes") == CONSENTING_FILES


def test_row_number_is_not_inferred_as_only_key(tmp_path):
    with pytest.raises(AmbiguousInputError, match=r"column No .* row number.* `metadata_key`"):
        lmstudio.read(**write_consent_table(tmp_path, "No,code", "{row},P{key}"))


@pytest.mark.parametrize(
    ("header", "row_format"), [("participant", "{key}"), ("id,rating", "{key},3"), ("No,code", "{row},{key}")]
)
def test_consecutive_key_is_accepted_if_named_or_confirmed(tmp_path, header, row_format):
    options = write_consent_table(tmp_path, header, row_format, sorted(PARTICIPANTS))
    options |= {"metadata_key": "No"} if header == "No,code" else {}
    assert read_file_names(**options, where="consent=yes") == CONSENTING_FILES


def test_invalid_metadata_key_is_rejected(tmp_path):
    options = write_consent_table(tmp_path, "file", "{key}.txt")
    with pytest.raises(InputError, match="the table has no column fiel"):
        lmstudio.read(**options, metadata_key="fiel")
    with pytest.raises(InputError, match="the column consent does not hold"):
        lmstudio.read(**options, metadata_key="consent")
    with pytest.raises(OptionError, match="`metadata_key`"):
        lmstudio.read(options["paths"], metadata_key="file")


@pytest.mark.parametrize("condition", ["withdrawn!=yes", "withdrawn=", "year!=2021", "label!=b"])
def test_document_without_row_fails_every_table_filter(tmp_path, condition):
    table = "file,withdrawn,date,category\na.txt,,2020-01-31,a\nb.txt,yes,2021-01-31,b\n"
    texts = {f"texts/{name}.txt": f"Text {name}." for name in "abc"}
    write_files(tmp_path, texts | {"d.txt": "Text d.", "meta.csv": table})
    options = {"paths": tmp_path / "texts", "metadata": tmp_path / "meta.csv"}
    assert read_file_names(**options, where=condition) == {"a.txt"}
    assert read_file_names(**options, where="id!=b.txt") == {"a.txt", "c.txt"}

    corpus = lmstudio.combine(reread_files(lmstudio.read(**options), ["c.txt"]), tmp_path / "d.txt")
    lmstudio.save_project(
        lmstudio.Project((lmstudio.Item("1", "corpus", "texts", "", corpus),)), tmp_path / "a.lmproject"
    )
    (item,) = lmstudio.open_project(tmp_path / "a.lmproject").items
    assert read_file_names(paths=item.value, where=condition) == {"a.txt"}


def test_document_without_row_is_exported_and_compared_as_blank(tmp_path):
    write_files(tmp_path, {"meta.csv": "id,site\n1,x\n2,\n3,y\n"})
    texts = ["bus train late", "bus train slow", "soup bread cold", "soup bread warm"]
    corpus = lmstudio.from_texts(texts, metadata=tmp_path / "meta.csv")
    clustering = lmstudio.cluster(corpus, 2, encoder="none", lemmas="none")
    write_files(tmp_path, {"meta.csv": "id,site\n1,x\n2,\n3,y\n4,\n"})
    blank_corpus = lmstudio.from_texts(texts, metadata=tmp_path / "meta.csv")
    expected = replace(clustering, corpus=blank_corpus).against("site")
    assert repr(clustering.against("site")) == repr(expected)
    assert clustering.table()["site"].to_list() == ["x", "", "y", None]
