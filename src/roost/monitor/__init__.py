"""What the page, the metrics and the reports read: the pool as it is now, its history and its usage."""
