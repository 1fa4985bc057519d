"""From labels to a model: co-training, calibration and the cascade."""
