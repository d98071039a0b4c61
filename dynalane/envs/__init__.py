"""Signal and lane rules, the two engines, and the environments over them."""
