"""Commands and their output. The only package that imports click or rich."""
