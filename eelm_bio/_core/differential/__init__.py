"""The differential test. `question` makes the design, `analysis` fits it, `table` reports it."""
