"""What every layer runs on: errors, kernels, workers, progress and safe writing."""
