"""The kernels that move vehicles. They work on one member at a time, through the records of ``records``."""
