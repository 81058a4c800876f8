"""Writes the files that are derived from others."""
