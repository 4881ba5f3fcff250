"""The library's results as Vega-Lite charts.

They are written as plain data, which spares Altair's validation at every move of a control.
Users' text goes only into a chart's rows, never into its titles or expressions.
"""
