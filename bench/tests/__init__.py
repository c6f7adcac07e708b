"""These tests run with: python3 -m unittest discover -s bench."""
