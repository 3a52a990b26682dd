"""The text of the exercise pages in each language. Text between two `$` is set left to right."""

# Each entry is the English and the Hebrew text.
_WORDING = {
    "code": ("en", "he"),
    "direction": ("ltr", "rtl"),
    "title": ("Language models: homework", "מודלים של שפה: שיעורי בית"),
    "instructions": (
        "Show your work. Give each answer as a fraction, or as a decimal with three significant digits.",
        "יש להראות את דרך החישוב, ולכתוב כל תשובה כשבר פשוט או כשבר עשרוני בשלוש ספרות משמעותיות.",
    ),
    "practice instructions": (
        "Type each answer as a fraction or a decimal, and press Enter.",
        "יש להקליד כל תשובה כשבר פשוט או עשרוני, וללחוץ על Enter.",
    ),
    "name": ("Name", "שם"),
    "variant": ("Variant", "גרסה"),
    "practice": ("Practice", "תרגול"),
    "answer key": ("Answer key", "מפתח תשובות"),
    "solutions": ("Solutions", "פתרונות"),
    "check": ("Check", "בדיקה"),
    "hint": ("Hint", "רמז"),
    "correct": ("✓ Correct.", "✓ נכון."),
    "incorrect": ("✗ Not yet. Try again, or take a hint.", "✗ עדיין לא. אפשר לנסות שוב או לבקש רמז."),
    "invalid": ("Type a fraction or a decimal.", "יש להקליד שבר פשוט או עשרוני."),
    "text": ("Training text", "טקסט האימון"),
    "medical": ("Medical text", "טקסט רפואי"),
    "general": ("General text", "טקסט כללי"),
    "markers": (
        "Each line is a sentence between $<s>$ and $</s>$. $</s>$ is predicted and counted like a word; "
        "$<s>$ is not.",
        "כל שורה היא משפט שמתחיל בסימן $<s>$ ומסתיים בסימן $</s>$. את $</s>$ חוזים וסופרים כמו "
        "מילה, ואת $<s>$ לא.",
    ),
    "order": (
        "The model is an n-gram model with $n = {order}$.",
        "המודל הוא מודל $n-gram$ עם $n = {order}$.",
    ),
    "vocabulary": (
        "The vocabulary is the words of the text, $</s>$ and $<unk>$.",
        "אוצר המילים כולל את מילות הטקסט, את $</s>$ ואת $<unk>$.",
    ),
    "unsmoothed": (
        "It uses maximum likelihood after the longest context that was seen.",
        "הוא משתמש בנראות מרבית לפי ההקשר הארוך ביותר שנראה.",
    ),
    "absolute": (
        "It uses back-off, with the absolute discount $D = {discount}$ at every order, the unigram included.",
        "הוא משתמש בנסיגה, עם הפחתה מוחלטת $D = {discount}$ בכל הסדרים, כולל היוניגרם.",
    ),
    "add-one": ("It uses add-one smoothing.", "הוא משתמש בהחלקת הוספת 1."),
    "add-lambda": (
        "It uses add-λ smoothing with $λ = {lambda_}$.",
        "הוא משתמש בהחלקת הוספה עם $λ = {lambda_}$.",
    ),
    "kneser-ney": (
        "It uses interpolated Kneser-Ney smoothing with one discount, $D = {discount}$. The unigram "
        "is not discounted.",
        "הוא משתמש בהחלקת קנזר־ניי עם אינטרפולציה והפחתה אחת, $D = {discount}$. מהיוניגרם אין מפחיתים.",
    ),
    "one-lambda": (
        "The model interpolates the maximum likelihood bigram and unigram. The bigram's weight is "
        "$λ = {weight}$.",
        "המודל הוא אינטרפולציה של אומדני הנראות המרבית של הביגרם והיוניגרם. משקל הביגרם הוא $λ = {weight}$.",
    ),
    "interpolation": (
        "The model interpolates the maximum likelihood trigram, bigram and unigram, with the weights "
        "$λ₁ = {weights[0]}$, $λ₂ = {weights[1]}$ and $λ₃ = {weights[2]}$ in that order. For a "
        "sentence's first "
        "word, the trigram equals the bigram. An estimate after an unseen context is 0.",
        "המודל הוא אינטרפולציה של אומדני הנראות המרבית של הטריגרם, הביגרם והיוניגרם, ומשקליהם לפי הסדר "
        "$λ₁ = {weights[0]}$, $λ₂ = {weights[1]}$, $λ₃ = {weights[2]}$. במילה הראשונה במשפט הטריגרם "
        "שווה לביגרם. "
        "אומדן אחרי הקשר שלא נראה הוא 0.",
    ),
    "domains": (
        "The model mixes the maximum likelihood unigrams of the two texts. The medical one's weight is "
        "$λ = {weight}$.",
        "המודל משלב את מודלי היוניגרם של שני הטקסטים, באומדן נראות מרבית. משקל המודל הרפואי הוא $λ "
        "= {weight}$.",
    ),
    "hidden-topic": (
        "A document $y$ is written by drawing a topic $x$, and then each word independently, from "
        "this table.",
        "מסמך $y$ נוצר כך: מגרילים נושא $x$, ואחר כך כל מילה באופן בלתי תלוי, לפי הטבלה.",
    ),
    "em": (
        "EM fits {topics} topics to these documents. Each document starts in the topic beside it, "
        "and an M step "
        "comes first. The M step adds $λ = {lambda_}$ to each word's count in each topic.",
        "אלגוריתם $EM$ מתאים {topics} נושאים למסמכים האלה. כל מסמך מתחיל בנושא שלצידו, והצעד הראשון "
        "הוא צעד $M$. "
        "בצעד זה מוסיפים $λ = {lambda_}$ למספר ההופעות של כל מילה בכל נושא.",
    ),
    "maximum-likelihood": ("Find the maximum likelihood estimate.", "מהו אומדן הנראות המרבית?"),
    "word": ("What probability does the model give this word?", "איזו הסתברות נותן המודל למילה הזאת?"),
    "sentence": (
        "What probability does the model give the whole sentence?",
        "איזו הסתברות נותן המודל למשפט כולו?",
    ),
    "likelihood": (
        "How likely is the document under the first topic?",
        "מהי הסתברות המסמך בהינתן הנושא הראשון?",
    ),
    "marginal": (
        "How likely is the document under these parameters, whichever topic wrote it?",
        "מהי הסתברות המסמך לפי הפרמטרים האלה, כשהנושא אינו ידוע?",
    ),
    "posterior": ("How likely is it that the first topic wrote it?", "מהי ההסתברות שהנושא הראשון יצר אותו?"),
    "m-step": ("Find this parameter after the first M step.", "מהו ערך הפרמטר אחרי צעד $M$ הראשון?"),
    "e-step": ("Find this posterior in the first E step.", "מהי ההסתברות המותנית בצעד $E$ הראשון?"),
}


def get_wording(language: str) -> dict[str, str]:
    """Return the text of each part of a page in `language`, "english" or "hebrew"."""
    return {key: texts[language == "hebrew"] for key, texts in _WORDING.items()}
