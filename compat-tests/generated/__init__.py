"""A differential test: generated programs and faults, run on the C library and on ours under virtual time."""
