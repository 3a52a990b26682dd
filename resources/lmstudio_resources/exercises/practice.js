"use strict";
// Apply the rules of `is_correct_answer` in number_parsing.py. A rational is [numerator, denominator] in BigInt.
const DECIMAL = "(-?(?:[0-9]{1,15}\\.?[0-9]{0,15}|\\.[0-9]{1,15})(?:e-?[0-9]{1,2})?)";
const NUMBER = new RegExp(`^${DECIMAL}(?:/${DECIMAL}|(%))?$`);

function parseDecimal(text) {
  const [mantissa, exponent = "0"] = text.split("e");
  const [whole, decimals = ""] = mantissa.split(".");
  const shift = BigInt(exponent) - BigInt(decimals.length);
  const digits = BigInt(whole + decimals);
  return shift < 0n ? [digits, 10n ** -shift] : [digits * 10n ** shift, 1n];
}

function checkAnswer(input, [answerNumerator, answerDenominator], requiresExactFraction) {
  const text = input.normalize("NFKC").toLowerCase().replaceAll(",", ".").replaceAll("−", "-")
    .replace(/[⁄÷]/g, "/").replace(/\s/g, "");
  const match = NUMBER.exec(text);
  if (!match) return "invalid";
  const dividend = parseDecimal(match[1]);
  const divisor = parseDecimal(match[2] ?? (match[3] ? "100" : "1"));
  if (divisor[0] === 0n) return "invalid";
  // Both numbers are scaled to a common denominator.
  const sign = divisor[0] < 0n ? -1n : 1n;
  const value = sign * dividend[0] * divisor[1] * answerDenominator;
  const exact = sign * answerNumerator * dividend[1] * divisor[0];
  const error = value > exact ? value - exact : exact - value;
  const digits = text.replace(/e.*|[-.%]/g, "").replace(/^0+/, "");
  let isCorrect = error === 0n;
  if (match[2]) {
    isCorrect ||= !requiresExactFraction && 2000n * error <= exact;
  } else if (digits.length >= 2) {
    // One unit of the last digit is value / digits.
    const isTruncated = digits.length > 2 && value < exact && error * BigInt(digits) < value;
    isCorrect ||= isTruncated || 2n * error * BigInt(digits) <= value;
  }
  return isCorrect ? "correct" : "incorrect";
}

for (const form of document.forms) {
  const [input, output, hintButton] = ["input", "output", ".hint"].map(selector => form.querySelector(selector));
  const hiddenSteps = [...form.parentElement.querySelectorAll(".step")];
  form.addEventListener("submit", event => {
    event.preventDefault();
    const result = checkAnswer(input.value, form.dataset.answer.split("/").map(BigInt), form.dataset.exact === "true");
    output.dataset.result = result;
    output.textContent = output.dataset[result];
  });
  input.addEventListener("input", () => { output.textContent = ""; });
  hintButton.addEventListener("click", () => {
    hiddenSteps.shift().hidden = false;
    hintButton.disabled = hiddenSteps.length === 0;
  });
}
