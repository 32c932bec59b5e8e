"""The site in a browser: `poolstream serve`."""
