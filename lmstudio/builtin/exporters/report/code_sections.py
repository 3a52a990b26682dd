"""Builds the sections that are specific to a report on codes."""

from collections.abc import Iterator
from functools import partial

from lmstudio.builtin.exporters.report.blocks import (
    Block,
    Cell,
    Entry,
    Image,
    KeyFigures,
    Paragraph,
    Row,
    Section,
    Table,
)
from lmstudio.charts.coding_charts import CONVERGENCE_CAPTION, draw_coding_convergence
from lmstudio.charts.style import LIGHT, get_series_color
from lmstudio.core.comparison.coding_report import CodingReport
from lmstudio.core.messages import format_count
from lmstudio.core.progress import Progress


class CodeSections:
    def __init__(self, report: CodingReport, progress: Progress) -> None:
        self._report, self._coding, self._progress = report, report.coding, progress
        self._colors = [*(get_series_color(code.color_index) for code in report.coding.codes), LIGHT.muted]

    def iter_summary(self) -> Iterator[Block]:
        coding, audit = self._coding, self._coding.audit
        coded_count = int(coding.is_counted.sum())
        items = [
            (f"{coded_count:,}", f"{coding.unit}{'s' * (coded_count != 1)} coded"),
            (f"{len(coding.codes):,}", "code" + "s" * (len(coding.codes) != 1)),
            (f"{len(coding.decisions):,}", "checked by a person"),
        ]
        if audit and audit.overall.kappa is not None:
            items.append((f"{audit.overall.kappa:.2f}", "kappa in the audit"))
        yield KeyFigures(items)
        yield Paragraph(coding.describe_accuracy(), "" if audit else "note")
        header = [
            "Code",
            f"{coding.unit.capitalize()}s",
            f"{'Corrected' if audit else 'Unchecked'} share",
            "",
        ]
        header += ["95% interval", "Precision", "Recall"] * (audit is not None)
        yield Table("shares", header, [self._build_summary_row(index) for index in range(len(coding.shares))])

    def iter_sections(self, name: str) -> Iterator[Section]:
        """Yield the entries of the codes if `name` is "topics". A coding has no other optional section."""
        if name != "topics":
            return
        coding = self._coding
        blocks: list[Block] = [Paragraph("In each quotation, the words for the code are marked.", "muted")]
        blocks += [
            Entry(
                f"code-{index + 1}",
                share.name,
                f"{format_count(share.count, coding.unit)} · {share.describe()}",
                self._colors[index],
                quotations,
                description=coding.codes[index].description if index < len(coding.codes) else "",
            )
            for index, (share, quotations) in enumerate(
                zip(coding.shares, self._report.select_quotations(self._progress).values(), strict=True)
            )
        ]
        yield Section("codes", "The codes", blocks)

    def iter_fit(self) -> Iterator[Block]:
        draw = partial(draw_coding_convergence, coding=self._coding)
        yield Image(draw, (9, 2.6), "The objective of EM at each iteration", CONVERGENCE_CAPTION)

    def _build_summary_row(self, index: int) -> Row:
        shares, audit = self._coding.shares, self._coding.audit
        share = shares[index]
        cells = [
            Cell(share.name, "topic", anchor=f"code-{index + 1}" * ("topics" in self._report.sections)),
            Cell(f"{share.count:,}", "number"),
            Cell(f"{share.share:.1%}", "number"),
            Cell(kind="bar", fraction=share.share / max(*(other.share for other in shares), 0.01)),
        ]
        if audit:
            cells.append(
                Cell(f"{share.low:.1%} to {share.high:.1%}" if share.is_checked else "unchecked", "number")
            )
            agreement = audit.by_code[index] if index < len(audit.by_code) else None
            rates = (agreement.precision, agreement.recall) if agreement else (None, None)
            cells += [Cell("\N{EN DASH}" if rate is None else f"{rate:.0%}", "number") for rate in rates]
        return Row(cells, self._colors[index])
