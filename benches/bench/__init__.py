"""Measures Volley against its peers. docs/speed.md gives the method."""
