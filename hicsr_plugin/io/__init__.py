"""Maps in and out: formats, rows, balancing, and files that are written whole or not at all."""
