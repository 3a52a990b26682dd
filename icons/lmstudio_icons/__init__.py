"""The app's SVG icons."""
