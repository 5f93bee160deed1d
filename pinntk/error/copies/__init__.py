"""Refined copies of a network, whose distance from it is its error. They need no grid.

A network that nearly meets its terms gets a `linearised` copy, from one undamped step. Any other
gets copies by Gauss–Newton: `starts` has the networks to begin from, and `descent` trains one on
the `fresh_terms`. `agreement` bounds the error of the best copy, and `spread` adds what the data
leave open.
"""
