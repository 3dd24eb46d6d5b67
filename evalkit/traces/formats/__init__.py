"""The file formats that hold traces."""
