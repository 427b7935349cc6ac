"""Finding the files that a caller names, and telling whether their contents have changed.

What `step` and `check` load of this package keeps to cheap imports, for the reason in `client/wrapper.py`.
"""
