"""The diffusion model. It knows only maps, whether of a city or of a junction's day."""
