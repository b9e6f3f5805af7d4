"""hicEnhanceGAN: estimate the map that deeper sequencing would give. Start at `run`."""
