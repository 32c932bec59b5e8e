"""From a definition and a table of ads to points."""
