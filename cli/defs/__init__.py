"""`poolstream defs`: read the ads and definitions, and print what the tools find."""
