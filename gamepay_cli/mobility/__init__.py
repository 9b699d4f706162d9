"""Who follows whom between servers (Alhazmi et al.)."""
