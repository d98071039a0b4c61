"""What controllers can see beyond the default observation, and the sensors that may distort all of it."""
