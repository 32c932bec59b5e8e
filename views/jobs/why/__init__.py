"""Why a job is not running. `explaining.explain` gives the answer, and `text` and `as_json` present it."""
