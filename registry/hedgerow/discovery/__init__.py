"""Finding plugins, and the codec between plain data and their classes."""
