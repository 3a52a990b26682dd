"""The lecture that ships with the program, in each language of the examples."""

from typing import Any

from lmstudio.core.blackboard.examples import apply_settings, get_example
from lmstudio.core.blackboard.lecture import Slide

# For each slide: the board, its settings, whether it shows the formula and reveals its lines, and the titles.
_SLIDES: tuple[tuple[str, dict[str, Any], bool, bool, str, str], ...] = (
    ("back-off", {"matrix": True}, False, False,
     "Count every pair of words: most pairs never occur", "סופרים כל זוג מילים: רוב הזוגות אינם מופיעים"),
    ("back-off", {"discount": "0", "position": 0}, True, True,
     "Maximum likelihood: count and divide", "נראות מרבית: סופרים ומחלקים"),
    ("back-off", {"discount": "0"}, True, True,
     "One unseen pair rules out the sentence", "זוג אחד שלא נראה מאפס את המשפט כולו"),
    ("back-off", {"method": "add-one"}, True, True,
     "Add-one: no zeros, but the unseen words get too much",
     "הוספת 1: אין אפסים, אך המילים שלא נראו מקבלות יותר מדי"),
    ("back-off", {}, True, True,
     "Back-off: use the unigram only for unseen pairs", "נסיגה: פונים ליוניגרם רק כשהזוג לא נראה"),
    ("back-off", {"method": "kneser-ney"}, True, True,
     "Kneser-Ney: count contexts, not occurrences", "קנזר־ניי: סופרים הקשרים ולא הופעות"),
    ("one-lambda", {}, True, True,
     "Interpolation: always use both orders", "אינטרפולציה: משתמשים תמיד בשני הסדרים"),
    ("interpolation", {}, True, True,
     "Three orders, with weights that sum to 1", "שלושה סדרים, וסכום המשקלות הוא 1"),
    ("interpolation", {"steps": 3}, False, False,
     "EM fits the weights on held-out text", "אלגוריתם EM מתאים את המשקלות על טקסט שהופרד מהאימון"),
    ("domains", {}, True, True,
     "The same sum mixes a medical and a general model", "אותו סכום משלב מודל רפואי ומודל כללי"),
    ("hidden-topic", {"draws": 12}, False, False,
     "A hidden topic: draw a topic, then its words", "נושא חבוי: מגרילים נושא, ואחר כך את מילותיו"),
    ("hidden-topic", {}, True, True,
     "A document is a histogram. Which topic wrote it?", "מסמך הוא היסטוגרמה. איזה נושא יצר אותו?"),
    ("em", {"steps": 1}, False, True,
     "M step: guess the topics, and count their words", "צעד M: מנחשים את הנושאים וסופרים את מילותיהם"),
    ("em", {"steps": 2}, False, True,
     "E step: Bayes' rule for every document", "צעד E: כלל בייס לכל מסמך"),
    ("em", {"steps": 3}, False, True,
     "M step: count again, by those shares", "צעד M: סופרים שוב, לפי ההסתברויות"),
    ("em", {"steps": 8}, False, False,
     "Repeat: the log-likelihood never falls", "חוזרים על הצעדים: לוג הנראות לעולם אינו יורד"),
)  # fmt: skip


def create_guided_tour(language: str) -> tuple[Slide, ...]:
    """Return the slides of the shipped lecture, with the titles and example texts of `language`."""
    return tuple(
        Slide(
            hebrew_title if language == "hebrew" else english_title,
            apply_settings(get_example(name, language), name, settings),
            shows_formula,
            reveals_lines,
        )
        for name, settings, shows_formula, reveals_lines, english_title, hebrew_title in _SLIDES
    )
