"""What each verb does: functions that take values and return values. Nothing here prints."""
