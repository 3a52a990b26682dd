import polars as pl

from lmstudio.gui.panel import Panel
from lmstudio.gui.widgets.buttons import ActionButton
from lmstudio.gui.widgets.layout import Card, row
from lmstudio.gui.widgets.picker import ItemPicker
from lmstudio.gui.widgets.table import Column, DataTable


class LengthsPanel(Panel):
    def __init__(self, shell):
        super().__init__(shell)
        self.shown = None
        self.table = DataTable("Lengths", [Column("id", "Document"), Column("tokens", bar=True)])
        export = self.add_action("Corpus", "Export Lengths…", self.export, enabled=lambda: self.shown)
        self.body.addLayout(row("Corpus", ItemPicker(self.workspace, "corpus"), None, ActionButton(export)))
        self.body.addWidget(Card("Length of each document", self.table))

    def refresh(self):
        item = self.workspace.current("corpus")
        if item is not self.shown:
            self.shown = item
            self.table.set_frame(None)
            self.jobs.cancel_key(self)
            if item:
                self.jobs.run("Measuring", lambda _: lengths(item.value), self.table.set_frame, key=self)

    def export(self):
        self.shell.export(self.table.frame, "lengths", first=".md")


def lengths(corpus):
    return corpus.documents.select("id", tokens=pl.Series(corpus.document_lengths))
