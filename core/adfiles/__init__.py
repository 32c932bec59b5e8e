"""Readers for the forms in which HTCondor's tools save ads."""
