"""Read lists of genomic intervals."""
