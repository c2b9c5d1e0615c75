"""Paths, small documents, and the limits on what is read. It imports nothing, since the command line starts here."""
