"""The frame of a method, where each rule that all methods follow is applied."""
