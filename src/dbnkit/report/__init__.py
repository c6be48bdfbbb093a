"""Pictures of networks, and the HTML report."""
