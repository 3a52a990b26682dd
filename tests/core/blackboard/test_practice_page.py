"""Solve the practice page in Chromium, from a local file."""

from fractions import Fraction

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

import lmstudio
from lmstudio.core.blackboard.number_parsing import is_correct_answer
from lmstudio.core.notation.nodes import is_short_fraction


@pytest.mark.parametrize("language", ["english", "hebrew"])
def test_practice_page_checks_answers_and_reveals_hints(browser, tmp_path, language):
    (exercise,) = lmstudio.create_exercises("back-off", tmp_path / "homework", language=language).practice
    browser.get((tmp_path / "homework" / "practice.html").as_uri())
    for question, item in zip(exercise.questions, browser.find_elements(By.TAG_NAME, "li"), strict=True):
        field, output = (item.find_element(By.TAG_NAME, tag) for tag in ("input", "output"))
        for text, expected in (("7", "incorrect"), ("?", "invalid"), (str(question.answer), "correct")):
            field.clear()
            field.send_keys(text, Keys.ENTER)
            assert output.get_attribute("data-result") == expected
    steps = item.find_elements(By.CLASS_NAME, "step")
    for visible_count in (1, 2):
        item.find_element(By.CLASS_NAME, "hint").click()
        assert sum(step.is_displayed() for step in steps) == visible_count
    assert browser.get_log("browser") == []

    answers = [Fraction(8, 19), Fraction(2, 3), Fraction(1, 2), Fraction(0), Fraction(212121, 327680000)]
    texts = [
        "8/19",
        "16 / 38",
        "0.42",
        ".421",
        "0,4211",
        "42.1%",
        "4.21e-1",
        "0.4",
        "3/7",
        "0.43",
        "421/1000",
        "0.67",
        "0.666",
        "0.66",
        "⅔",
        "½",
        "50%",
        "0.5",
        "0.51",
        "0",
        "0/3",
        "-0.42",
        "1/0",
        "-8/-19",
        "6.5e-4",
        "0.000647",
        "647/999500",
        "1/1600",
        "1e99",
        "5.",
        "x",
        "",
    ]
    cases = [(text, answer) for text in texts for answer in answers]
    actual = browser.execute_script(
        "return arguments[0].map(([text, ratio, isExact]) => checkAnswer(text, ratio.map(BigInt), isExact))",
        [(text, answer.as_integer_ratio(), is_short_fraction(answer)) for text, answer in cases],
    )
    assert [result == "correct" for result in actual] == [is_correct_answer(*case) for case in cases]
