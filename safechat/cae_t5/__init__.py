"""CAE-T5 (Laugier et al., 2021): rewrites a sentence under a control code, here "civil"."""
