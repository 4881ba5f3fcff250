"""Editors that change single settings in a config's text and leave every other byte."""
