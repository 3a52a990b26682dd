"""The report on topics or codes: one description of its content, and a writer for each format."""
