"""The engine's results in the archive: points, their roll-ups, and documents. Each row has an id, and is there once."""
