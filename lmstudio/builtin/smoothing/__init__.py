"""Built-in smoothers, each of which derives a discounting rule per order from the counts."""
