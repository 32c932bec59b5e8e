"""All that people look at: `top`, the reports and their pages."""
