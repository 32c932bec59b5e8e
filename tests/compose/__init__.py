"""The deployment in compose/."""
