"""Cost models: from traced circuits to gates, time or money."""
