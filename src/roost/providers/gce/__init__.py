"""Google Compute Engine. Importing this loads none of Google's libraries; the first call does."""
