"""The contracts of calibration. Each optional ability is a small protocol: a plugin has it by having its members."""
