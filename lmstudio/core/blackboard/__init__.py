"""Interactive worked examples: the core formulas evaluated on exact fractions, with full derivations."""
