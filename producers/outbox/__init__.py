"""What happens to a poll on its way out: redaction, pseudonyms, the spool and checkpoints."""
