"""Text ingestion: file discovery, decoding, table detection and corpus construction."""
