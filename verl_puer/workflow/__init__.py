"""The PUER workflow of the paper's section 5, written against the role protocols."""
