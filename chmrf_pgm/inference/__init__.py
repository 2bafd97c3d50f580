"""The engines, one a file, and the driver that runs any of them."""
