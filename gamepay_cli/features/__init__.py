"""One row per candidate (Fang et al., section 4)."""
