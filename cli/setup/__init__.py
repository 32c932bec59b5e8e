"""`poolstream init`."""
