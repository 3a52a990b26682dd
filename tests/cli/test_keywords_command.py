from support.file_builders import write_files

FILES = {"in/pets/a.txt": "The cat sat. The cat ran.", "in/wild/b.txt": "The fox ran. The owl sat."}


def test_keywords_compares_with_reference_corpus(command, tmp_path):
    directory = write_files(tmp_path, FILES) / "in"
    (word,) = command("keywords", directory / "pets", "--against", directory / "wild", "--json").json["words"]
    assert [word[key] for key in ("word", "count", "count_against", "log_ratio")] == ["cat", 2, 0, 2]
    assert round(word["g2"], 4) == 2.7726


def test_keywords_compares_groups_of_column(command, tmp_path):
    result = command(
        "keywords", write_files(tmp_path, FILES) / "in", "--by", "folder", "-o", tmp_path / "out.csv"
    )
    assert [line.split()[0] for line in result.out.splitlines() if line] == [
        "pets",
        "cat",
        "wild",
        "fox",
        "owl",
        "There",
    ]
    assert (tmp_path / "out.csv").read_text("utf-8-sig").startswith("group,word,count,")


def test_keywords_requires_against_or_by(command, tmp_path):
    assert "--against" in command("keywords", write_files(tmp_path, FILES)).err
