"""Figures, and the HTML page that holds them."""

# The ways to draw a map, the default first.
STYLES = ("square", "triangle")
