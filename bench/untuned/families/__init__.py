"""The families of cases. groups.py lists them."""
