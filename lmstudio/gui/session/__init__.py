"""The state that the panels share: workspace, jobs, history and projects."""
