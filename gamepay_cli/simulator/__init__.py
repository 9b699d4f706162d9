"""Made-up games with known truth."""
