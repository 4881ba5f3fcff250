"""The Streamlit dashboard. It runs in a process of its own, started by the command line."""
