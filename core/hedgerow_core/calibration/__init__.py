"""The contracts of scores, calibrators and what they return. Their optional members are in traits.py."""
