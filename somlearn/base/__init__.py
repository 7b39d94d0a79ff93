"""What all parts share: checks, files, kernels, drawing and jobs. Internal."""
