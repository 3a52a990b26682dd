"""Per-word scores of a text, and the derivation of each probability in displayable form."""
