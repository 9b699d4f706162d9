"""Who starts paying, and with what company (Fang et al., section 3)."""
