"""The parts of the report: each turns a plan into blocks."""
