"""What a run writes to its folder while it goes on, for people and for the dashboard."""
