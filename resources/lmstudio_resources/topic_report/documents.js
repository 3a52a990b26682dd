"use strict";
// The DOM holds one page of documents. User text is inserted as text nodes, never as markup.
const getElement = (id) => document.getElementById(id);
const parseJson = (id) => JSON.parse(getElement(id).textContent);
const topics = new Map(parseJson("topic-data").map(([id, name, color]) => [id, { name, color }]));
const documents = parseJson("document-data").flat().map(([id, label, topic, lead, runnerUp, reason, text]) => (
  { id, label, topic, lead, runnerUp, reason, text }
));
const formatMeasure = (value) => getElement("list").dataset.measure === "share" ? `${Math.round(100 * value)}%` : value.toFixed(2);
let matches = documents, pageOffset = 0, pageSize = 25;

// Remove case, accents and vowel points, so that an unpointed query matches pointed Hebrew.
function normalizeText(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f]/g, "").toLowerCase();
}

function getSearchText(record) {
  return record.searchText ??= normalizeText([record.id, record.label, topics.get(record.topic)?.name, record.text].join(" "));
}

function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function createTopicLabel(id) {
  if (id === null) return "";
  const element = createElement("span", "topic", createElement("span", "id", id), " ", createElement("bdi", "", topics.get(id).name));
  element.style.setProperty("--topic", topics.get(id).color);
  return element;
}

function createRow(record) {
  const preview = Object.assign(createElement("div", "preview", record.text), { dir: "auto", tabIndex: 0 });
  const isLabelRedundant = !record.label || record.id.startsWith(record.label + "/");
  const label = isLabelRedundant ? "" : createElement("span", "muted", " · ", createElement("bdi", "", record.label));
  return createElement("tr", "",
    createElement("td", "", createElement("bdi", "", record.id), label, preview),
    record.reason ? createElement("td", "muted", "No topic: ", record.reason) : createElement("td", "", createTopicLabel(record.topic)),
    createElement("td", "number", record.lead === null ? "" : formatMeasure(record.lead)),
    createElement("td", "", createTopicLabel(record.runnerUp)));
}

function showPage(offset) {
  pageOffset = Math.max(offset, 0);
  const page = matches.slice(pageOffset, pageOffset + pageSize), pageEnd = pageOffset + page.length;
  const formatCount = (number) => number.toLocaleString("en");
  getElement("rows").replaceChildren(...page.map(createRow));
  getElement("found").textContent = page.length
    ? `${formatCount(pageOffset + 1)} to ${formatCount(pageEnd)} of ${formatCount(matches.length)}${matches.length < documents.length ? " found" : ""}.`
    : "No document matches.";
  getElement("previous").disabled = pageOffset === 0;
  getElement("next").disabled = getElement("more").disabled = pageEnd === matches.length;
}

function filterDocuments() {
  const queryTerms = normalizeText(getElement("query").value).split(/\s+/).filter(Boolean);
  const topic = getElement("topic").value, order = Number(getElement("order").value);
  matches = documents.filter((record) => (
    (!topic || String(record.topic) === topic) && queryTerms.every((term) => getSearchText(record).includes(term))
  ));
  if (order) matches.sort((a, b) => (a.lead === null) - (b.lead === null) || order * (a.lead - b.lead));
  showPage(0);
}

for (const id of ["query", "topic", "order"]) getElement(id).addEventListener("input", filterDocuments);
getElement("previous").addEventListener("click", () => showPage(pageOffset - pageSize));
getElement("next").addEventListener("click", () => showPage(pageOffset + pageSize));
getElement("more").addEventListener("click", () => { pageSize *= 4; showPage(pageOffset); });
for (const link of document.querySelectorAll("[data-topic]")) {
  link.addEventListener("click", () => {
    getElement("topic").value = link.dataset.topic;
    getElement("query").value = "";
    filterDocuments();
  });
}
filterDocuments();
