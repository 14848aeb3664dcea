"""ADLM (Kwak et al., 2023): steers a frozen language model away from toxic text as it decodes."""
