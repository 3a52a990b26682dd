import csv

from support.file_builders import write_files

FILES = {"in/pets/a.txt": "The cat sat. The cat ran.", "in/pets/b.txt": "", "in/wild/=c.txt": "The fox ran"}


def test_corpus_prints_json_report(command, tmp_path):
    report = command("corpus", write_files(tmp_path, FILES) / "in", "--json").json
    assert [report[key] for key in ("documents", "sentences", "tokens", "types")] == [2, 3, 11, 6]
    assert report["top"][:2] == [["the", 3], [".", 2]]
    assert report["skipped"] == [{"path": "pets/b.txt", "reason": "the file is empty"}]
    assert report["labels"] == {"pets": 1, "wild": 1}


def test_corpus_prints_text_report(command, tmp_path):
    lines = command("corpus", write_files(tmp_path, FILES) / "in", "--ngrams", 2).out.splitlines()
    assert ["the", "cat", "2"] in map(str.split, lines)
    assert lines[-1].split(maxsplit=1) == ["pets/b.txt", "the file is empty"]


def test_corpus_exports_requested_table(command, tmp_path):
    def export_first_column(*flags):
        assert (
            command("corpus", write_files(tmp_path, FILES) / "in", "-o", tmp_path / "out.csv", *flags).status
            == 0
        )
        return [row[0] for row in csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())]

    assert export_first_column() == ["document", "pets/a.txt", "pets/b.txt", "wild/=c.txt"]
    assert export_first_column("--ngrams", 1) == ["rank", *"123456"]
    assert export_first_column("--find", "RAN") == ["before", "the cat sat. the cat", "the fox"]


def test_corpus_does_not_overwrite_input(command, tmp_path):
    write_files(tmp_path, {"a.csv": "text\nwords"})
    assert "one of the inputs" in command("corpus", tmp_path, "-o", tmp_path / "a.csv").err


def test_corpus_error_is_one_line(command, tmp_path):
    result = command("corpus", tmp_path / "gone.txt")
    assert result.status == 1
    assert result.err.count("\n") == 1
    assert "gone.txt: cannot read: no such file" in result.err


def test_corpus_search_supports_wildcards_sorting_and_collocates(command, tmp_path):
    write_files(
        tmp_path, {"a.txt": "Zeal of terror ends. A war on terrorism begins. The war on terror grows."}
    )
    report = command(
        "corpus", tmp_path, "--find", "terror*", "--sort", "right", "--collocates", "terror*", "--json"
    ).json
    assert [line["after"].split()[0] for line in report["concordance"]] == ["begins.", "ends.", "grows."]
    assert [(entry["word"], entry["left"]) for entry in report["collocates"][:2]] == [("on", 2), ("war", 2)]
    assert "logDice" in command("corpus", tmp_path, "--collocates", "war").out


def test_corpus_prints_notes_with_relative_paths(command, tmp_path):
    directory = write_files(
        tmp_path / "in", FILES | {"cut.txt": "Un café, deux cafés, trois café".encode()[:-1]}
    )
    for paths in ([directory], [directory / "cut.txt"], [directory / "cut.txt", directory / "in"]):
        result = command("corpus", *paths, "--json")
        assert "damaged" in result.json["notes"][0]["note"]
        assert tmp_path.name not in result.out
    assert "damaged" in command("corpus", directory).out


def test_corpus_filters_documents(command, tmp_path):
    write_files(tmp_path, {"README": "About", "1990-a.txt": "one", "2000-b.txt": "two words"})
    assert "--leave-out" in command("corpus", tmp_path).err
    report = command("corpus", tmp_path, "--leave-out", "README", "--json").json
    assert (report["documents"], report["columns"], report["skipped"]) == (2, ["year"], [])
    assert command("corpus", tmp_path, "--where", "year>1995", "--json").json["tokens"] == 2
