"""`poolstream doctor`."""
