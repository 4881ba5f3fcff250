"""The script that Streamlit runs at every change. It is outside the package when it does."""

from goodput.app.page import show

show()
