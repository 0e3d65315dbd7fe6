"""GACUC and INBIAC, which are told how many clusters to find."""
