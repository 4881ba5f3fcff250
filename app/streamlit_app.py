"""The script that Streamlit runs at every change. It is outside the package when it does."""

import importlib

importlib.import_module("goodput.app.page").show()
