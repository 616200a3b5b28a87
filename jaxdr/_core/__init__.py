"""The mechanisms that methods share. Private: nothing here names a method."""
