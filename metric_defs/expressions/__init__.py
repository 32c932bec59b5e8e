"""Evaluation of ClassAd expressions, as a pure function of an ad and a time."""
