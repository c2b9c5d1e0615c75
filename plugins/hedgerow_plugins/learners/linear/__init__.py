"""The learner `linear`: a generalised linear model with intervals. It uses only the public hooks and parts."""
