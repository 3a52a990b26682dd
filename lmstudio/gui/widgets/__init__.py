"""Typeset formulas on screen, for the Explain panel and the Blackboard.

Widgets that several panels use.
"""
