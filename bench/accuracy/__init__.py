"""Measures how often the verdict is right, on generated programs whose truth is known."""
