"""`poolstream status`."""
