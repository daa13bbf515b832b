"""Target types: what is predicted for each sample. Each owns its loss, metrics and calibration."""
