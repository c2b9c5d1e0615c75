"""Time to event, with censoring."""
