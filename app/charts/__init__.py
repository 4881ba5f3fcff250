"""The library's results as Vega-Lite charts.

They are written as plain data, since building them through Altair takes longer than planning does.
Users' text goes only into a chart's rows, never into its titles or expressions.
"""
