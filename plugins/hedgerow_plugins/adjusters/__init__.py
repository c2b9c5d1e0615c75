"""Recalibration that moves a trained model's predictions, and the noisy histograms that it shares with scores."""
