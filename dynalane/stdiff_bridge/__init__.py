"""The STDiff diffusion model, and its bridge from coarse counts to fine counts."""
