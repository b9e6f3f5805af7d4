"""hicTrainGAN: train a generator on deep maps. Start at `run`."""
