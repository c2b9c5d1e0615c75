"""Every algorithm that ships with hedgerow, one folder per kind."""
