"""Tests the findings, sections, quotations and methods of a report, in HTML and in Word."""

import csv
from dataclasses import replace

import docx
import numpy as np
import pytest
from selectolax.lexbor import LexborHTMLParser
from support.synthetic_corpora import WORDS

import lmstudio
from lmstudio.core.comparison import group_comparison
from lmstudio.core.comparison.excerpts import build_segments
from lmstudio.core.project import Item, Project
from lmstudio.core.topics import editing

QUESTION = "What would you change about the campus?"


@pytest.fixture(scope="module")
def survey_path(tmp_path_factory):
    """Write 120 answers. Food has 30 of Centre's 40, and 20 of the other 80."""
    rng, rows = np.random.default_rng(0), []
    for region, counts in {"Centre": (30, 5, 5), "North": (10, 15, 15), "South": (10, 15, 15)}.items():
        for topic, count in zip(WORDS, counts, strict=True):
            for _ in range(count):
                text = " ".join(rng.choice(WORDS[topic].split(), 7))
                year = 2024 if topic == "sport" else 2020 + len(rows) % 4
                rows.append([f"Person{len(rows)}", region, ("Red", "Blue")[len(rows) % 2], year, text])
    path = tmp_path_factory.mktemp("survey") / "survey.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["Name", "Region", "Team", "Year", QUESTION], *rows])
    return path


@pytest.fixture(scope="module")
def clustering(survey_path):
    result = lmstudio.cluster(survey_path, 3, seed=5, subtopics=False, encoder="none")
    for row, name in zip((0, 30, 35), WORDS, strict=True):
        result = editing.rename(result, result.documents["topic"][row], name)
    return result


def export_html(subject, directory):
    lmstudio.export(subject, directory / "report.html")
    return LexborHTMLParser((directory / "report.html").read_text("utf-8"))


def export_word(subject, directory):
    lmstudio.export(subject, directory / "report.docx")
    return docx.Document(directory / "report.docx")


def get_paragraphs(document, style):
    return [paragraph for paragraph in document.paragraphs if paragraph.style.name == style]


def test_findings_state_significant_differences_with_exact_shares(clustering):
    findings = lmstudio.report(clustering, ["Region", "Team", "Year"]).findings
    assert "Centre mentions “food” most: 75%, against 25% elsewhere (by Region)." in findings
    assert "“sport” is most frequent in 2024: 100%, against 0% earlier." in findings
    assert findings[-1].startswith("No difference by Team")


def test_findings_are_rare_on_shuffled_columns(clustering):
    rng, corpus, finding_count = np.random.default_rng(1), clustering.corpus, 0
    for _ in range(40):
        shuffled = replace(clustering, corpus=replace(corpus, metadata=corpus.metadata[rng.permutation(120)]))
        text = " ".join(lmstudio.report(shuffled, ["Region", "Team", "Year"]).findings)
        finding_count += ", against " in text
    assert finding_count <= 5


@pytest.mark.parametrize("column", ["Region", "Year"])
@pytest.mark.parametrize(("p_value", "is_claimed"), [(0.016, True), (0.017, False), (0.042, False)])
def test_comparison_and_report_apply_the_same_correction(
    clustering, monkeypatch, column, p_value, is_claimed
):
    for name in ("run_group_test", "run_trend_test"):
        run_test = getattr(group_comparison, name)
        monkeypatch.setattr(
            group_comparison, name, lambda *args, run_test=run_test: (p_value, run_test(*args)[1])
        )
    comparison = lmstudio.compare_topics(clustering, column)
    report = lmstudio.report(clustering, [comparison] * 7)
    assert (comparison.family_size, comparison.differs.any()) == (3, is_claimed)
    assert comparison.marks.any() == (is_claimed and column == "Region")
    assert ("more than chance" in comparison.verdict) == (", against " in report.findings[1]) == is_claimed
    assert is_claimed or ("may be chance" in comparison.verdict and comparison.verdict in report.findings[1])
    assert "for 3 columns (Bonferroni)" in report.methods


def test_findings_and_methods_state_new_topics(tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / "january.csv", tmp_path / "february.csv"]
    for month, topics in enumerate((["food", "health"] * 60, ["food", "health", "sport"] * 30)):
        rows = [f"2024-0{month + 1},{' '.join(rng.choice(WORDS[topic].split(), 12))}" for topic in topics]
        paths[month].write_text("\n".join(["month,text", *rows]))
    january = lmstudio.cluster(paths[0], 2, encoder="none")
    assert not any("New" in finding for finding in lmstudio.report(january).findings)
    both = lmstudio.run_again(january, corpus=lmstudio.read(paths))
    (new_topic,) = (topic for topic in both.topics if topic.is_new)
    report = lmstudio.report(both, "month")
    assert report.comparisons[0].is_temporal and report.comparisons[0].differs[-1]
    assert report.findings[1] == f"New in the added documents: “{new_topic.name}” (30 documents)."
    assert new_topic.name not in " ".join(report.findings[2:])
    assert "We added 90 documents after the fit" in report.methods and "formed 1 new topic" in report.methods


def test_topics_without_structure_have_no_findings(clustering):
    (finding,) = lmstudio.report(replace(clustering, structure=False), "Region").findings
    assert finding.startswith("No structure")


def test_html_and_word_have_the_same_content(clustering, tmp_path):
    report = lmstudio.report(clustering, "Region", notes="A\x00 note")
    page, document = export_html(report, tmp_path), export_word(report, tmp_path)
    assert QUESTION in page.css_first("h1").text() == document.paragraphs[0].text
    bullets = [paragraph.text for paragraph in get_paragraphs(document, "List Bullet")]
    assert bullets == [item.text() for item in page.css("#findings li")] == report.findings
    assert document.paragraphs[-1].text == page.css("section")[-1].css_first("p").text() == report.methods
    quotations = [paragraph.text.split(" \u200e[")[0] for paragraph in get_paragraphs(document, "Quote")]
    assert quotations == [node.text() for node in page.css("blockquote")]
    assert len(document.inline_shapes) == len(page.css("img")) == 3


def test_methods_list_filters_without_naming_excluded_documents(survey_path):
    where = ["Region!=South", "Year>=2021", "Name!=Person1"]
    result = lmstudio.cluster(survey_path, 3, seed=5, where=where, encoder="none")
    methods = lmstudio.report(result).methods
    assert "“Region!=South”, “Year>=2021” and “Name!=(withheld)”" in methods
    assert f"excluded {120 - len(result.assignments)} documents" in methods and "seed 5" in methods


def test_methods_keep_filters_after_saving_and_loading(survey_path, tmp_path):
    result = lmstudio.cluster(survey_path, 3, where=["Region!=South", "Name!=Person1"], encoder="none")
    lmstudio.save_project(
        Project((Item("1", "clustering", "survey", "", result, {}),)), tmp_path / "a.lmproject"
    )
    loaded = lmstudio.open_project(tmp_path / "a.lmproject").items[0].value
    assert loaded.corpus.conditions == ("Region!=South", "Name!=(withheld)")
    assert loaded.corpus.excluded_document_count == result.corpus.excluded_document_count == 41
    assert lmstudio.report(loaded).methods == lmstudio.report(result).methods


def test_sections_and_quotations_are_selectable(clustering, tmp_path):
    ids = clustering.corpus.documents["id"].gather([0, 35]).to_list()
    page = export_html(lmstudio.report(clustering, sections="methods, topics", quotations=ids), tmp_path)
    assert [section.id for section in page.css("section")] == ["topics", "method"]
    assert sorted(node.text() for node in page.css(".source")) == sorted(ids)
    assert not page.css("script")
    assert not export_html(lmstudio.report(clustering, sections=["topics"], quotations=0), tmp_path).css(
        "blockquote"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"sections": "mthods"}, "mthods"), ({"quotations": -1}, "-1"), ({"quotations": ["absent"]}, "absent")],
)
def test_invalid_report_options_are_rejected(clustering, options, message):
    with pytest.raises(lmstudio.LmstudioError, match=message):
        lmstudio.report(clustering, **options).select_quotations()


def test_excerpt_starts_and_ends_at_sentence_boundaries():
    sentences = [
        f"Sentence {number} says a few words about {'target' if number == 9 else 'nothing'}."
        for number in range(30)
    ]
    text = " ".join(sentences)
    starts = np.array([text.index("target")])
    excerpt = "".join(segment for segment, _ in build_segments(text, starts, starts + len("target")))
    assert excerpt == f"… {' '.join(sentences[9:16])} …"


def test_file_with_a_warning_is_not_called_left_out(tmp_path):
    texts = [f"<b>{words}</b> {number}" for words in WORDS.values() for number in range(4)]
    (tmp_path / "tags.csv").write_text("\n".join(["text", *texts]))
    report = lmstudio.report(lmstudio.cluster(tmp_path / "tags.csv", 3), sections="settings")
    page = export_html(report, tmp_path)
    assert page.css_first("#file-notes td").text() == "tags.csv" and not page.css("#left-out")


def test_no_text_is_quoted_twice():
    texts = [text for words in WORDS.values() for text in [words] * 6 + [f"{words.upper()}!"] * 2]
    quotations = lmstudio.report(lmstudio.cluster(lmstudio.from_texts(texts), 3)).select_quotations()
    assert [len(excerpts) for excerpts in quotations.values()] == [1, 1, 1]


def test_report_shows_subtopics_at_either_level(clustering, tmp_path):
    nested = editing.regroup(clustering, "sport", "health")
    page = export_html(nested, tmp_path)
    assert len(page.css("article")) == len(page.css(".overview tbody tr")) == 2
    (listing,) = (node.text() for node in page.css(".subtopics"))
    assert listing.startswith("Subtopics: ") and "sport\xa0(35)" in listing
    assert listing in [paragraph.text for paragraph in export_word(nested, tmp_path).paragraphs]
    detailed = lmstudio.report(nested, sections="topics, subtopics")
    page = export_html(detailed, tmp_path)
    assert (len(page.css("article")), len(page.css("article.subtopic"))) == (4, 2)
    assert len(get_paragraphs(export_word(detailed, tmp_path), "Heading 3")) == 2
    report = lmstudio.report(nested.at_level("subtopics"), "Region", sections="topics, comparisons")
    assert len(export_html(report, tmp_path).css(".cross tbody tr")) == 3
    assert "divides 1 topic into 2 subtopics" in report.methods


def test_word_report_sets_hebrew_right_to_left(tmp_path):
    report = lmstudio.report(lmstudio.cluster(lmstudio.sample("hebrew"), 3), sections="topics")
    quotations = get_paragraphs(export_word(report, tmp_path), "Quote")
    assert quotations and all(
        quote._p.xpath("w:pPr/w:bidi") and quote.runs[0].font.rtl for quote in quotations
    )


def test_word_report_keeps_final_punctuation_with_hebrew_text(clustering, tmp_path):
    renamed = editing.rename(clustering, "food", "מה לשפר?")
    finding = get_paragraphs(
        export_word(lmstudio.report(renamed, sections="findings"), tmp_path), "List Bullet"
    )[0]
    assert [run.text for run in finding.runs if run.font.rtl] == ["מה לשפר?\u200f"]


def test_commands_write_word_reports_of_topics_and_codes(command, survey_path, tmp_path):
    (tmp_path / "codes.csv").write_text("\n".join(["code,description", *map(",".join, WORDS.items())]))
    flags = "--by", "Region", "--sections", "findings,topics", "--quotations", 1, "-o", tmp_path / "a.docx"
    for name, *arguments in (("cluster", "-k", 3), ("code", "--codebook", tmp_path / "codes.csv")):
        command(name, survey_path, *arguments, *flags)
        document = docx.Document(tmp_path / "a.docx")
        assert len(get_paragraphs(document, "Heading 1")) == 2
        assert "most: 75%, against 25% elsewhere" in get_paragraphs(document, "List Bullet")[1].text


@pytest.mark.parametrize(
    ("by", "kind"), [("Region", "shares"), ("Year", "shares"), (None, "shares"), (None, "map")]
)
def test_figure_applies_text_size_topics_and_greyscale(clustering, by, kind, tmp_path):
    from matplotlib.image import imread
    from matplotlib.text import Text

    subject = lmstudio.compare_topics(clustering, by) if by else clustering
    options = {"title": "Costs in $ and $", "x_label": "Across", "y_label": "Up", "size": (12.7, 7.62)}
    figure = lmstudio.figure(subject, kind=kind, topics=["sport", "food"], greyscale=True, **options)
    texts = {text.get_text() for text in figure.findobj(Text)}
    assert {"Costs in $ and $", "Across", "Up", "sport", "food"} <= texts and "health" not in texts
    lmstudio.export(figure, tmp_path / "a.png")
    pixels = imread(tmp_path / "a.png")
    assert pixels.shape[:2] == (900, 1500) and np.ptp(pixels[..., :3], axis=2).max() < 0.01


def test_narrow_figure_stacks_its_charts(clustering):
    figure = lmstudio.figure(lmstudio.compare_topics(clustering, "Region"), size=(8.5, 12))
    positions = [text.get_position() for text in figure.axes[0].texts if text.get_text() in WORDS]
    assert (len({x for x, _ in positions}), len({y for _, y in positions})) == (1, 3)


@pytest.mark.parametrize("size", [(6, 6), (20, 12)])
def test_map_figure_labels_never_overlap(survey_path, size):
    from matplotlib.text import Annotation

    result = lmstudio.cluster(survey_path, 12, subtopics=False, encoder="none")
    for topic in result.topics:
        result = editing.rename(result, topic.id, f"WWWW שם ארוך {topic.id}")
    figure = lmstudio.figure(result, kind="map", size=size)
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.findobj(Annotation) if label.get_visible()]
    assert len(boxes) >= 3 and all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize(
    "options", [{"size": (0, 10)}, {"size": 12}, {"topics": []}, {"topics": ["absent"]}, {"kind": "pie"}]
)
def test_invalid_figure_options_are_rejected(clustering, options):
    with pytest.raises(lmstudio.LmstudioError, match=next(iter(options))):
        lmstudio.figure(clustering, **options)
